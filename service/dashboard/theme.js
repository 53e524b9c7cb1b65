// Light or dark: as the system has it, until the button is pressed.

const KEY = "tilesat.theme";
const system = matchMedia("(prefers-color-scheme: dark)");

export const isDark = () => (localStorage.getItem(KEY) ?? (system.matches && "dark")) === "dark";

export function setUpTheme(button) {
  const apply = () => {
    document.documentElement.style.colorScheme = isDark() ? "dark" : "light";
    button.textContent = isDark() ? "Light theme" : "Dark theme";
    for (const canvas of document.querySelectorAll("canvas"))
      canvas.dispatchEvent(new Event("theme"));
  };
  button.addEventListener("click", () => {
    localStorage.setItem(KEY, isDark() ? "light" : "dark");
    apply();
  });
  system.addEventListener("change", apply);
  apply();
}
