const OWN_TAG = /(<\/?(?:ctxfold-[a-z]+|earlier-request)>)/;

function ordinal(run, at) {
  return run.changes.slice(0, at + 1).filter((change) => change.folded === run.changes[at].folded).length;
}

function changeName(run, at) {
  return `${run.changes[at].folded ? "Fold" : "Cap"} ${ordinal(run, at)}`;
}

function showFold(log, run, at) {
  const change = run.changes[at];
  byId("fold").hidden = byId("stepper").hidden = !change;
  if (!change) {
    put("fold-title", "No folds");
    put("fold-why", whyNoFolds(log, run));
    return;
  }
  [...byId("marks").children].forEach((mark, place) => {
    mark.setAttribute("aria-pressed", place === at);
    mark.tabIndex = place === at ? 0 : -1;
  });
  byId("folds").value = at;
  byId("previous").setAttribute("aria-disabled", at === 0);
  byId("next").setAttribute("aria-disabled", at === run.changes.length - 1);
  put("fold-title", `${changeName(run, at)}: ${whole(change.tokens_before)} → ${whole(change.tokens_after)} tokens`);
  put("fold-why", `At call ${whole(change.call)}, because ${change.reason}.`);
  put("gone", Object.keys(causes).map((cause) => goneFor(cause, change))).scrollTop = 0;
  put("checkpoint-size", change.checkpoint && some(change.checkpoint_tokens, "token"));
  put("checkpoint", change.checkpoint?.flatMap(checkpointLine) ?? "Nothing old had left yet, so there was none.").scrollTop = 0;
}

function whyNoFolds(log, run) {
  if (run.policy === "none") return "With no management, every call sends the whole history.";
  if (!isPreset(run)) return "This policy drops old messages at every call, and leaves no note of them.";
  if (run.oversize_calls) return "What must stay is larger than the budget. Replay with a larger --window.";
  return `Nothing had to leave within a budget of ${whole(log.budget)} tokens. Replay with a smaller --window to see folds.`;
}

function goneFor(cause, change) {
  const items = change.gone.filter(([own]) => own === cause).sort((a, b) => b[2] - a[2]);
  const [tier, what, why] = causes[cause];
  const saved = items.reduce((sum, item) => sum + item[2], 0);
  return items.length && element("details", { class: "cause", open: "" },
    element("summary", {},
      element("span", { class: "tier" }, tier),
      element("span", { class: "grow" }, `${what} (${whole(items.length)})`, element("span", { class: "quiet" }, `: ${why}`)),
      element("b", {}, whole(saved)),
    ),
    items.map(([, call, tokens, label, excerpt]) => element("details", { class: "item" },
      element("summary", {},
        element("span", { class: "when" }, `call ${call}`),
        element("bdi", { class: "grow" }, strings[label]),
        element("span", { class: "quiet" }, whole(tokens)),
      ),
      element("pre", {}, strings[excerpt] || "It has no text."),
    )),
  );
}

function checkpointLine(index, at) {
  const line = (at ? "\n" : "") + strings[index];
  if (/^#{2,3} /.test(strings[index])) return element("span", { class: "heading" }, line);
  if (!line.includes("<")) return line;
  return line.split(OWN_TAG).map((piece, place) => (place % 2 ? element("span", { class: "quiet" }, piece) : piece));
}
