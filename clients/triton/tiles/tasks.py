"""What the pool's processes do besides compiling. Only they import the encoder."""

from importlib import import_module

from ....encoders.triton.prediction.launch import Forecast, Launch
from .sources import Lowered, Source


class Declined(Exception):
    """Something of the program's own has failed, or needs the hook's layouts to compile at all.
    Triton's autotuner is to meet it."""


def warm_up() -> None:
    from ....encoders.triton.prediction.durations import fitted_durations

    fitted_durations()
    import_module("....encoders.triton.prediction.forecast", __package__)
    import_module("triton.runtime.cache").triton_key()


def look_at(source: Source, lowered: Lowered | None, launch: Launch) -> tuple[Lowered, Forecast]:
    from ....encoders.triton.prediction.forecast import forecast

    try:
        lowered = lowered or source.lowered()
    except Exception as error:
        raise Declined(str(error)) from None
    return lowered, forecast(lowered.text, launch)
