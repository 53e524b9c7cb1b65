"""Made-up reports of runs."""

from tilesat.service.reports import ConfigReport, KernelReport, RunReport, Timing


def run_of(count, command="python train.py", cost=100):
    """Kernel n gains n tenths of a percent. Of each ten, one is timed and one falls back."""
    kernels = []
    for n in range(count):
        kernel = KernelReport(
            name=f"triton_red_fused_add_mean_mul_native_layer_norm_backward_pow_rsqrt_{n}",
            file="/models/blocks.py",
            line=n + 1,
            compiler="triton",
            outcome="changed",
            cost=cost,
            waste=(n * 7) % 50,
            predicted_gain=1 + n / 1000,
            seconds=(count - n) / 1000,
        )
        if n % 10 == 1:
            kernel.timings = [
                Timing(label="stock", cost=120, milliseconds=0.03, stock=True),
                Timing(label="8 warps", cost=cost, milliseconds=0.02, chosen=True),
            ]
            kernel.configs = [
                ConfigReport(label="BLOCK=512", fate="does_not_fit", reason="<b>it needs more</b>"),
                ConfigReport(
                    label="BLOCK=64", fate="chosen", predicted_milliseconds=0.025, milliseconds=0.03
                ),
            ]
        if n % 10 == 2:
            kernel.outcome, kernel.predicted_gain = "fallen_back", None
            kernel.reason = "the server did not answer"
        kernels.append(kernel)
    return RunReport(command=command.split(), kernels=kernels)
