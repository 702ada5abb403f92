// A student's code, with each explanation under its line.

const shortName = (definition) => definition.name.split(".").at(-1);

// The definitions that a check calls. Of two with one name, Python keeps the last.
function calledBy(check, files) {
  const names = check?.functions ?? [];
  const all = files.flatMap((file) =>
    file.functions.map((definition) => ({ ...definition, file })),
  );
  const last = [
    ...new Map(all.map((found) => [`${found.file.name} ${found.name}`, found])).values(),
  ];
  return { all: last, called: last.filter(({ name }) => names.includes(name.split(".")[0])) };
}

// An explanation that has no line goes under the heading of the function that its check calls.
function placed(loss, files) {
  const file = files.find(({ name }) => name === loss.file);
  if (file && loss.line >= 1 && loss.line <= file.lines.length)
    return { loss, file, line: loss.line, isAtFault: true };
  const [first] = calledBy(checks.get(loss.check), files).called;
  return (
    first && {
      loss,
      file: first.file,
      line: first.docstring ? first.docstring[0] - 1 : first.first,
    }
  );
}

function explanationsIn({ losses, files }) {
  return losses
    .filter((loss) => loss.isExplanation)
    .map((loss) => placed(loss, files))
    .filter(Boolean);
}

function secretOf(loss) {
  if (!loss.secret) return null;
  if (loss.outcome === "not graded") return concealed("Show the grader's error", loss.secret);
  return concealed(loss.isHidden ? "Show the hidden input" : "Show the fix", loss.secret);
}

function explanation({ loss, isAtFault }) {
  const note = h(
    "div.explanation",
    { tabIndex: -1 },
    h("b", {}, loss.title),
    !isAtFault && quiet(" No single line was found at fault."),
    h("pre", {}, loss.text),
    secretOf(loss),
  );
  note.dataset.exercise = loss.exercise;
  return note;
}

// `marks` are the explanations to place. `describe` makes what goes under the line of each.
function listing(file, first, last, marks, describe = () => null) {
  const own = marks.filter((mark) => mark.file === file);
  const lineAt = (number) => {
    const here = own.filter(({ line }) => line === number);
    // Pygments has escaped all of the student's text. This is the only HTML that is not made by `h`.
    const line = h(
      `div.line.${here.some((mark) => mark.isAtFault) ? "at-fault" : ""}`,
      {},
      h("code", { innerHTML: file.lines[number - 1] ?? "" }),
    );
    line.dataset.number = number;
    return [line, ...here.map(describe).filter(Boolean)];
  };
  const lines = (start, stop) =>
    Array.from({ length: stop - start + 1 }, (_, n) => lineAt(start + n)).flat();
  const docstrings = file.functions.map(({ docstring }) => docstring).filter(Boolean);
  const parts = [];
  let next = first;
  for (const [start, stop] of docstrings) {
    const isMarked = own.some(({ line }) => start <= line && line <= stop);
    if (start < next || stop > last || stop - start < 2 || isMarked) continue;
    const fold = button(`docstring, ${counted(stop - start + 1, "line")}`, () =>
      fold.replaceWith(...lines(start, stop)),
    );
    fold.className = "fold";
    parts.push(lines(next, start - 1), fold);
    next = stop + 1;
  }
  const element = h("div.code");
  for (const part of [...parts, lines(next, last)].flat()) element.append(part);
  return element;
}

const NO_CODE =
  "No code is kept for this submission: it had none, or an earlier release graded it.";

function wholeCode(details) {
  if (!details.files.length) return h("p.quiet", {}, NO_CODE);
  const marks = explanationsIn(details);
  return details.files.map((file) =>
    h(
      "div.card",
      {},
      h("h3", {}, file.name, file.isCut && tag("too long to show in full")),
      listing(file, 1, file.lines.length, marks, explanation),
    ),
  );
}

// The functions that a check calls, the helpers that only those use, and the one at fault.
function functionsBehind(check, { files, losses }) {
  const { all, called } = calledBy(check, files);
  const checked = new Set(report.checks.flatMap(({ functions }) => functions));
  const marks = explanationsIn({
    files,
    losses: losses.filter((loss) => loss.exercise === check.exercise),
  });
  const holds = (found) =>
    marks.some(
      ({ file, line }) => file === found.file && found.first <= line && line <= found.last,
    );
  const chosen = new Set([...called, ...all.filter(holds)]);
  for (const { mentions } of chosen) {
    for (const other of all)
      if (mentions.includes(shortName(other)) && !checked.has(other.name.split(".")[0]))
        chosen.add(other);
  }
  return { marks, functions: all.filter((found) => chosen.has(found)) };
}

// `choose` picks the `functions` to show from a submission's details, with any `marks`.
function sideBySide(some, choose, exerciseOf = () => "") {
  const card = async (submission) => {
    const details = await detailsOf(submission);
    const { functions, marks = [] } = choose(submission, details);
    const fileName = (file) => details.files.length > 1 && h("p.file", {}, file.name);
    return h(
      "div.card",
      {},
      h(
        "h3",
        {},
        link(address("student", submission.id, exerciseOf(submission)), namesOf(submission)),
      ),
      functions.map(({ file, first, last }) => [fileName(file), listing(file, first, last, marks)]),
      !functions.length &&
        h(
          "p.quiet",
          {},
          details.files.length ? "Open the student to see the whole file." : NO_CODE,
        ),
    );
  };
  return inPortions(h("div.side-by-side"), some, 4, card);
}
