const state = { log: logs[0], run: null, fold: 0 };

function chooseLog(log) {
  state.log = log;
  document.title = `${log.name} · ctxfold replay`;
  put("name", log.name);
  const facts = [log.format, log.model, some(log.calls, "call"), `a window of ${whole(log.window)} tokens`];
  put("facts", facts.filter(Boolean).join(" · "));
  const unlogged = `each call has ${some(log.unlogged_tokens, "token")} added that were billed but not logged`;
  const notes = log.unlogged_tokens ? [unlogged, ...log.warnings] : log.warnings;
  put("warnings", notes.map((note) => element("li", {}, `Note: ${note}.`)));
  const chosen = log.runs.find((run) => run.policy === state.run?.policy) ?? log.runs.at(-1);
  put("policies", log.runs.slice(1).map((run) => {
    const input = element("input", { type: "radio", name: "policy", value: run.policy });
    input.checked = run === chosen;
    input.onchange = () => chooseRun(run);
    return element("label", {}, input, run.policy);
  })).hidden = log.runs.length < 3;
  showKinds(log);
  chooseRun(chosen);
}

function chooseRun(run) {
  state.run = run;
  state.fold = Math.max(run.changes.findIndex((change) => change.folded), 0);
  put("folds", run.changes.map((change, at) =>
    element("option", { value: at }, `${changeName(run, at)} · call ${change.call}`)));
  showTiles(state.log, run);
  showRuns(state.log, run);
  showMisses(run);
  redraw();
}

function chooseFold(at) {
  state.fold = clamp(at, 0, state.run.changes.length - 1);
  showFold(state.log, state.run, state.fold);
}

function redraw() {
  drawChart(state.log, state.run, chooseFold);
  chooseFold(state.fold);
}

function showTiles(log, run) {
  const plain = log.runs[0];
  const tile = (name, figure, beside, below) => element("div", {},
    element("dt", {}, name),
    element("dd", { class: "figure" }, figure, beside),
    element("dd", { class: "quiet" }, below),
  );
  const compared = (name, key, format) => {
    const change = Math.round(100 * (run[key] / plain[key] - 1));
    const beside = change && element("span", { class: change < 0 ? "good" : "bad" }, `${change < 0 ? "−" : "+"}${Math.abs(change)}%`);
    const below = run[key] === null ? "no price is listed for this model" : `${format(plain[key])} with no management`;
    return tile(name, format(run[key]), beside, below);
  };
  put("tiles",
    compared("Tokens sent", "input_tokens", brief),
    compared("Cost, with the cache", "cost", money),
    compared("Largest call", "peak_tokens", brief),
    tile("Missed", percent(run.missed_calls, log.calls, 1), null,
      `${whole(run.missed_calls)} of ${some(log.calls, "step")} used what had left`),
  );
}

function showRuns(log, chosen) {
  const cell = (text) => element("td", {}, text);
  const fault = (count) => element("td", { class: count ? "bad" : "" }, whole(count));
  const row = (name, figures, ...rest) => element("tr", { "aria-current": figures === chosen },
    element("th", { scope: "row" }, name),
    [whole(figures.input_tokens), whole(figures.peak_tokens)].map(cell),
    [percent(figures.cached_tokens, figures.input_tokens), money(figures.cost)].map(cell),
    rest,
  );
  put("runs",
    log.runs.map((run) => row(run.policy, run,
      cell(whole(run.folds)), fault(run.invalid_calls), fault(run.oversize_calls),
      cell(percent(run.missed_calls, log.calls, 1)))),
    log.recorded && row("as logged", log.recorded, element("td", { colspan: 4 })),
  );
}

function showKinds(log) {
  const bar = (share, name) => {
    const length = element("i", {});
    length.style.width = percent(share.tokens, log.kinds[0].tokens, 1);
    return element("li", { class: name }, element("bdi", {}, share.name), length, element("span", {}, whole(share.tokens)));
  };
  put("kinds", log.kinds.flatMap((share) => [
    bar(share, ""),
    ...(share.name === "tool results" ? log.results_by_tool.slice(0, 4).map((tool) => bar(tool, "tool")) : []),
  ]));
}

function showMisses(run) {
  const rows = run.misses.map(({ call, count, examples }) => element("li", {},
    element("span", { class: "when" }, `call ${call}`),
    element("span", { class: "grow" },
      examples.map((text) => element("code", {}, text)),
      count > examples.length && element("span", { class: "quiet" }, `and ${whole(count - examples.length)} more`),
    ),
  ));
  put("misses", rows.length ? rows : element("li", { class: "quiet" }, "Every name and line that a step used was still in view."));
}

put("logs", logs.map((log, at) => element("option", { value: at }, log.name))).hidden = logs.length < 2;
byId("logs").onchange = (event) => chooseLog(logs[event.target.value]);
byId("folds").onchange = (event) => chooseFold(Number(event.target.value));
byId("previous").onclick = () => chooseFold(state.fold - 1);
byId("next").onclick = () => chooseFold(state.fold + 1);
chooseLog(logs[0]);

let drawnAt = byId("plot").clientWidth;
new ResizeObserver(() => {
  if (drawnAt === byId("plot").clientWidth) return;
  drawnAt = byId("plot").clientWidth;
  redraw();
}).observe(byId("plot"));
