"""Which items need which: calls and their outputs, reasoning and what it produced."""

from ..refusal import openai_refusal
from ..wire import Json

# Each call's type, with its output's type and its name in an error.
_PAIRS = {
    "function_call": ("function_call_output", "function call"),
    "custom_tool_call": ("custom_tool_call_output", "custom tool call"),
    "computer_call": ("computer_call_output", "computer call"),
    "shell_call": ("shell_call_output", "shell call"),
    "local_shell_call": ("local_shell_call_output", "local shell call"),
    "apply_patch_call": ("apply_patch_call_output", "apply patch call"),
    "tool_search_call": ("tool_search_output", "tool search call"),
    "mcp_approval_request": ("mcp_approval_response", "MCP approval request"),
    "program": ("program_output", "program"),
}
_CALL_OF = {output: call for call, (output, _) in _PAIRS.items()}


def kind(item: Json) -> str:
    return str(item.get("type") or ("message" if "role" in item else "item_reference"))


def check_calls(items: list[Json], *, history_is_hidden: bool) -> None:
    made: set[tuple[str, str]] = set()
    waiting: list[tuple[str, str]] = []
    for item in items:
        call = _CALL_OF.get(kind(item), kind(item))
        if call not in _PAIRS or (call_id := _call_id(item)) is None:
            continue
        if call == kind(item):
            made.add((call, call_id))
            if call != "program":  # a program stays open while the calls that it made are answered
                waiting.append((call, call_id))
        elif (call, call_id) in waiting:
            waiting.remove((call, call_id))
        elif (call, call_id) not in made and not history_is_hidden:
            message = f"No tool call found for {_PAIRS[call][1]} output with call_id {call_id}."
            raise openai_refusal(message, param="input")
    if waiting:
        call, call_id = waiting[0]
        raise openai_refusal(f"No tool output found for {_PAIRS[call][1]} {call_id}.", param="input")


def _call_id(item: Json) -> str | None:
    if kind(item) in ("mcp_approval_request", "local_shell_call_output"):
        return item.get("call_id") or item.get("id")
    return item.get("call_id") or item.get("approval_request_id")


def _is_from_model(item: Json) -> bool:
    name = kind(item)
    return item.get("role") == "assistant" or name in _PAIRS or name == "reasoning" or name.endswith("_call")


class Reasoning:
    """The reasoning items seen so far, and the items that came with them."""

    def __init__(self) -> None:
        self._next: dict[str, str | None] = {}
        self._source: dict[str, str] = {}
        self._sealed: dict[str, str] = {}

    def learn(self, items: list[Json]) -> None:
        source = None
        for item, following in zip(items, [*items[1:], {}], strict=False):
            if kind(item) == "reasoning":
                source = item.get("id") if item.get("id") not in self._next else None
                if source:
                    self._next[source] = following.get("id")
            elif not _is_from_model(item):
                source = None
            elif source and item.get("id"):
                self._source.setdefault(item["id"], source)
            if item.get("id") and item.get("encrypted_content"):
                self._sealed.setdefault(item["id"], item["encrypted_content"])

    def check(self, items: list[Json]) -> None:
        present: set[str | None] = set()
        for item, following in zip(items, [*items[1:], {}], strict=False):
            item_id = item.get("id") or ""
            if (sealed := item.get("encrypted_content")) and self._sealed.get(item_id, sealed) != sealed:
                message = f"The encrypted content for item {item_id} could not be verified."
                raise openai_refusal(message, code="invalid_encrypted_content")
            if kind(item) == "reasoning":
                present.add(item_id or None)
                if item_id and not self._may_follow(item_id, following):
                    raise openai_refusal(
                        f"Item '{item_id}' of type 'reasoning' was provided without its required following item.",
                        param="input",
                    )
            elif not _is_from_model(item):
                present.discard(None)  # reasoning sent without its id vouches only for its own turn
            elif (source := self._source.get(item_id)) and present.isdisjoint({source, None}):
                raise openai_refusal(
                    f"Item '{item_id}' of type '{kind(item)}' was provided without its required 'reasoning' item: "
                    f"'{source}'.",
                    param="input",
                )

    def _may_follow(self, reasoning_id: str, item: Json) -> bool:
        expected = self._next.get(reasoning_id, item.get("id"))
        is_reference = "id" in item and kind(item) == "item_reference"
        return expected == item.get("id") and (_is_from_model(item) or is_reference)
