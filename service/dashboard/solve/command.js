// The shell command that makes a request again, from its module saved as a file.

const quoted = (word) =>
  /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;

export function command(verb, file, { target, options }) {
  const valued = (flag, value) => (value || value === 0 ? [`--${flag}=${value}`] : []);
  const common = [
    ...valued("target", target),
    ...valued("timeout", options.timeout_s),
    "--no-cache",
  ];
  const solving = [
    ...(options.presolve ? [] : ["--no-presolve"]),
    ...({ true: ["--repair"], false: ["--no-repair"] }[options.repair] ?? []),
    ...(options.reswizzle ? ["--reswizzle"] : []),
    ...valued("alternatives", options.alternatives || null),
    ...options.force.flatMap(({ value, layout }) => valued("force", `${value}=${layout}`)),
    ...options.set_aside.flatMap((op) => valued("set-aside", op)),
  ];
  return ["tilesat", verb, file, ...common, ...(verb === "solve" ? solving : [])]
    .map(quoted)
    .join(" ");
}
