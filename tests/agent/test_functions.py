import socket
from dataclasses import dataclass
from functools import partial
from typing import Literal

import pytest

from ctxfold.agent.functions import BadArguments, Function, as_text


@dataclass
class Point:
    x: int


def plot(point: Point, /, schema: Literal["a", "b"] = "a", *, _id=None, **rest):
    """Plot a point.

    Args:
        schema (str): Which one,
            of the two.
    """
    return point, schema, _id


def test_the_schema_comes_from_the_signature_and_the_docstring():
    tool = Function(plot).tool
    assert (tool.name, tool.description, tool.required) == ("plot", "Plot a point.", ("point",))
    schema = {"default": "a", "description": "Which one, of the two.", "enum": ["a", "b"], "type": "string"}
    assert tool.schema["properties"]["schema"] == schema and "Point" in tool.schema["$defs"]


def test_sphinx_docstrings_are_read_too():
    def find(text: "str"):
        """Find it.

        :param text: What to find.
        """

    assert Function(find).tool.properties == {"text": {"description": "What to find.", "type": "string"}}


def test_arguments_arrive_as_their_annotated_types():
    assert Function(plot).bound({"point": {"x": "3"}, "_id": 5})() == (Point(3), "a", 5)


def test_what_a_partial_has_bound_is_not_the_models_to_set():
    with pytest.raises(BadArguments, match="schema: Extra"):
        Function(partial(plot, schema="b")).bound({"point": {"x": 1}, "schema": "a"})


def test_what_cannot_be_a_tool_is_refused():
    def connect(to: socket.socket): ...

    for bad in (lambda: 1, "read", connect):
        with pytest.raises(TypeError, match="tool"):
            Function(bad)


def test_any_value_becomes_text_that_can_be_sent():
    assert [as_text(value) for value in ([Point(1)], 0, "\udc80")] == ['[{"x":1}]', "0", "\\udc80"]
    assert "no output" in as_text(None)
