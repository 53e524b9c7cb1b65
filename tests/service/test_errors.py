import pickle

import pytest

from tilesat.encoders.errors import InputError, Location
from tilesat.service import errors


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("parse_error", InputError),
        ("busy", errors.Busy),
        ("unavailable", errors.Unavailable),
        ("unauthorized", errors.Unauthorized),
        ("out_of_memory", errors.LimitReached),
        ("failed_check", errors.InternalError),
    ],
)
def test_an_error_keeps_its_kind_over_http_and_between_processes(code, kind):
    sent = kind(code, "the cause", Location("model.py", 1, 2))
    for received in (errors.Problem.of(sent).error(), pickle.loads(pickle.dumps(sent))):
        assert type(received) is kind and isinstance(received, InputError)
        assert (received.code, str(received)) == (code, "model.py:1:2: the cause")
