// One submission: its marks, where the points went, and its code.

const explanationOf = (exercise) => `.explanation[data-exercise="${CSS.escape(exercise)}"]`;
const sumRow = (kind, label, value) =>
  h(`li.${kind}`, {}, h("div", {}, label), h("span.amount", {}, value));

function lossRow(loss, marks) {
  const mark = marks.find((found) => found.loss === loss);
  const tags = [
    loss.outcome !== "failed" && tag(loss.outcome),
    loss.isBonus && tag("bonus"),
    loss.isHidden && tag("hidden", "hidden"),
  ];
  const isShort = !loss.check || !loss.text?.includes("\n");
  const toCode = () => reveal(document.querySelector(explanationOf(loss.exercise)));
  const said = mark
    ? button(mark.isAtFault ? `See line ${mark.line}` : "See the explanation", toCode)
    : [
        loss.text &&
          loss.outcome !== "not started" &&
          (isShort
            ? h("p.quiet", {}, loss.text)
            : h("details", {}, h("summary", {}, "Feedback"), h("pre", {}, loss.text))),
        secretOf(loss),
      ];
  const title = checks.has(loss.check)
    ? link(address("check", loss.check), loss.title)
    : loss.title;
  return sumRow(
    "loss",
    [h("p", {}, title, tags), said],
    loss.points === null ? "–" : signed(loss.points),
  );
}

function markRows(submission) {
  const { raw, penalised, final, byHand, daysLate, penalty, hasNoTime } = submission;
  const late = `${counted(daysLate ?? 0, "day")} late, ${points(penalty ?? 0)}%`;
  const written = ({ title, points: outOf }, n) =>
    sumRow(
      "loss",
      [title, tag(`by hand, of ${points(outOf)}`)],
      byHand[n] === null ? "not marked" : signed(byHand[n]),
    );
  const isLate = (daysLate || hasNoTime) && raw !== null;
  return [
    sumRow("total", "Autograder's score", raw === null ? "not graded" : points(raw)),
    isLate &&
      (hasNoTime
        ? sumRow("loss", "The time of the upload is unknown", "–")
        : sumRow("loss", late, signed(penalised - raw))),
    isLate && byHand.length > 0 && sumRow("total", "After the penalty", points(penalised)),
    report.written.map(written),
    (isLate || byHand.length > 0) &&
      sumRow("total", "Final mark", final === null ? "not yet" : points(final)),
  ].filter(Boolean);
}

// The students before and after this one, in the table that led here.
function neighbours(submission) {
  const { order, exerciseOf } = visit().origin ?? {};
  const n = order?.indexOf(submission) ?? -1;
  if (n < 0) return null;
  const step = (label, other) =>
    other && link(address("student", other.id, exerciseOf(other)), label);
  return h(
    "nav.steps",
    {},
    step("← Previous", order[n - 1]),
    quiet(`${n + 1} of ${order.length}`),
    step("Next →", order[n + 1]),
  );
}

async function studentPage(id, exercise = "") {
  const submission = submissions.get(id);
  if (!submission) return null;
  const details = await detailsOf(submission);
  const marks = explanationsIn(details);
  const person = ([name, sid, email]) =>
    h(
      "p.person",
      {},
      separated(
        [
          submission.students.length > 1 && h("bdi", {}, name),
          sid && h("span", {}, "SID ", sid),
          email && link(`mailto:${encodeURIComponent(email).replace("%40", "@")}`, email),
        ].filter(Boolean),
        " · ",
      ),
    );
  const notes = [
    submission.fall && describeFall(submission),
    submission.mismatch && `Not matched to the roster: ${submission.mismatch}`,
    submission.earlierBuild && `Graded by an earlier build, ${submission.earlierBuild}.`,
    ...details.notes,
  ].filter(Boolean);
  const own = report.mistakes.filter((mistake) => mistake.checkOf.has(id) && mistake.size > 1);
  const mistakeItem = (mistake) =>
    h(
      "li",
      {},
      link(address("mistake", mistake.id), mistake.title),
      " ",
      quiet(counted(mistake.size, "student")),
    );
  shown.startsAt = exercise && explanationOf(exercise);
  return {
    title: namesOf(submission),
    trail: visit().origin?.trail ?? [["Students", address("students")]],
    aside: neighbours(submission),
    body: [
      submission.students.map(person),
      notes.map((note) => h("p.note", {}, note)),
      h(
        "div.student",
        {},
        h(
          "div.marks",
          {},
          h(
            "ul.sum.card",
            {},
            sumRow("total", "Full marks", points(details.outOf)),
            details.losses.map((loss) => lossRow(loss, marks)),
            markRows(submission),
          ),
          own.length > 0 &&
            section("Others with the same mistake", h("ul.shared", {}, own.map(mistakeItem))),
          h("p.quiet", {}, "Submission ", h("code", {}, id)),
        ),
        h("div", {}, wholeCode(details)),
      ),
    ],
  };
}
