"""A link is given only to what the server's dashboard can show."""

import pytest

from testkit.inputs.small_modules import conflict, squares
from tilesat.clients import Client, LayoutConflict


def test_hints_have_no_page_in_the_dashboard(server_url):
    with Client(server_url) as client:
        assert client.link(client.solve(squares()))
        assert client.link(client.hints(squares())) is None
        with pytest.raises(LayoutConflict) as raised:
            client.hints(conflict())
    assert raised.value.link is None
