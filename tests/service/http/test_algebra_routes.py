from xml.etree import ElementTree

import httpx
import pytest

TRANSPOSE = {"shape": [128, 64], "dtype": "bf16", "writes": ["rows"], "reads": ["ldmatrix"]}


def post(url, route, body):
    return httpx.post(f"{url}/v1/{route}", json=body, timeout=60)


def texts(svg):
    return [node.text for node in ElementTree.fromstring(svg).iterfind(".//{*}text")]


def test_a_layout_comes_back_as_data_and_as_svg(server_url):
    result = post(server_url, "layout", {"expression": "(10,2):(16,4) o (3,4):(1,5)"}).json()
    assert (result["shape"], result["stride"], result["cosize"]) == (
        [3, [2, 2]],
        [16, [80, 4]],
        117,
    )
    assert result["picture"]["labels"][1] == ["16", "96", "20", "100"]
    assert texts(result["picture"]["svg"])[-4:] == ["32", "112", "36", "116"]


def test_angle_brackets_stay_text_in_the_svg(server_url):
    result = post(server_url, "layout", {"expression": "Sw<1,0,1> o (2,2):(2,1)"}).json()
    assert texts(result["picture"]["svg"])[0] == result["text"] == "Sw<1,0,1> o 0 o (2,2):(2,1)"


def test_only_a_corner_of_a_huge_layout_is_drawn(server_url):
    picture = post(server_url, "layout", {"expression": "Layout((1000000,1000000))"}).json()[
        "picture"
    ]
    assert (picture["rows"], len(picture["labels"]), len(picture["labels"][0])) == (10**6, 64, 64)


def test_a_swizzle_comes_back_with_its_conflicts_before_and_after(server_url):
    result = post(server_url, "swizzle", TRANSPOSE).json()
    assert (result["status"], result["cute"]) == ("optimal", "Sw<3,3,3> o 0 o (128,64):(64,1)")
    read = result["accesses"][1]
    assert (read["before"]["conflicts"], read["after"]["conflicts"]) == (896, 0)
    banks = [[row[0] for row in result[key]["labels"][:3]] for key in ("picture_before", "picture")]
    assert banks == [["0", "0", "0"], ["0", "4", "8"]]


@pytest.mark.parametrize(
    ("route", "body", "status", "code"),
    [
        ("layout", {"expression": "4:1 o"}, 422, "bad_expression"),
        ("layout", {"expression": "1" * 100_000}, 413, "too_large"),
        ("layout", {"expression": "(" * 1000}, 413, "too_large"),
        ("layout", {}, 422, "bad_request"),
        ("swizzle", TRANSPOSE | {"shape": [1 << 20, 1 << 20]}, 413, "too_large"),
        ("swizzle", TRANSPOSE | {"reads": ["rows"] * 100}, 413, "too_large"),
        ("swizzle", TRANSPOSE | {"shape": [0, 64]}, 422, "bad_request"),
        ("swizzle", TRANSPOSE | {"target": "v5e"}, 422, "bad_request"),
        ("swizzle", TRANSPOSE | {"family": "wgmma", "shape": [4, 64]}, 422, "no_layout"),
    ],
)
def test_a_refusal_is_a_problem_with_a_code(server_url, route, body, status, code):
    response = post(server_url, route, body)
    assert (response.status_code, response.json()["code"]) == (status, code)
