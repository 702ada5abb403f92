// Bars. Each one is a link to the students that it counts.

const EXERCISE_WORDS = { ...outcomes, p: "full marks", s: "some points", f: "no points" };

function legend(words, tallies) {
  const used = Object.keys(words).filter((letter) => tallies.some((counts) => counts[letter]));
  return h(
    "p.legend",
    {},
    used.map((c) => h("span", {}, h(`i.is-${c}`), words[c])),
  );
}

function stackedBar(counts, words, ...place) {
  const parts = Object.entries(counts)
    .filter(([, count]) => count)
    .map(([letter, count]) => {
      const title = `${counted(count, "student")}: ${words[letter]}`;
      const part = h(
        `a.is-${letter}`,
        { href: address(...place, letter), title, ariaLabel: title },
        h("span", {}, count),
      );
      part.style.flexGrow = count;
      return part;
    });
  return h("div.stacked", {}, parts);
}

const barRow = (label, bar, figure) =>
  h("li", {}, h("div", {}, label), bar, h("div.figure", {}, figure));
const passRate = (counts) => percent(counts.p, sum(Object.values(counts)) - counts.u);

function exerciseChart() {
  const rows = report.exercises
    .map((exercise) => ({
      exercise,
      lost: meanLoss(exercise),
      counts: tally("exercises", exercise.n),
    }))
    .sort((a, b) => a.exercise.isBonus - b.exercise.isBonus || b.lost - a.lost);
  const row = ({ exercise, lost, counts }) =>
    barRow(
      [link(address("exercise", exercise.id), exercise.title), exercise.isBonus && tag("bonus")],
      stackedBar(counts, EXERCISE_WORDS, "exercise", exercise.id),
      [
        signed(Number((exercise.isBonus ? exercise.points - lost : -lost).toFixed(1))),
        quiet(` of ${points(exercise.points)}`),
      ],
    );
  return [
    h("ul.bars", {}, rows.map(row)),
    legend(
      EXERCISE_WORDS,
      rows.map(({ counts }) => counts),
    ),
  ];
}

function checkChart(some) {
  const tallies = some.map((check) => tally("checks", check.n));
  const row = (check, n) =>
    barRow(
      [link(address("check", check.id), check.title), check.isHidden && tag("hidden", "hidden")],
      stackedBar(tallies[n], outcomes, "check", check.id),
      [passRate(tallies[n]), quiet(" pass")],
    );
  return [h("ul.bars", {}, some.map(row)), legend(outcomes, tallies)];
}

function binTitle(bin) {
  return bin < BINS ? `Scores from ${binStart(bin)} to under ${binStart(bin + 1)}` : "Full marks";
}

function histogram() {
  const counts = Array(BINS + 1).fill(0);
  for (const submission of graded) counts[binOf(submission.raw)] += submission.students.length;
  const tallest = Math.max(1, ...counts);
  const column = (count, bin) => {
    const bar = h(`i.${bin === BINS ? "is-p" : "is-score"}`);
    bar.style.height = `${(8 * count) / tallest}rem`;
    const title = `${binTitle(bin)}: ${counted(count, "student")}`;
    const label = h("span", {}, bin === BINS ? "full" : binStart(bin));
    return h(
      "a",
      { href: address("scores", bin), title, ariaLabel: title },
      h("b", {}, count),
      bar,
      label,
    );
  };
  return h("div.histogram", {}, counts.map(column));
}

function exampleOf(mistake) {
  if (!mistake.example) return null;
  if (checks.get(mistake.check).isHidden)
    return concealed("Show the hidden input", mistake.example);
  return h("pre", {}, mistake.example);
}

const mistakeTag = (mistake) => !mistake.isNamed && tag("no hint yet", "unnamed");

function mistakeList(some, size) {
  if (!some.length) return h("p.quiet", {}, "None.");
  const item = (mistake) => {
    const bar = h(`i.${mistake.isNamed ? "is-score" : "is-s"}`);
    bar.style.width = `${(100 * mistake.size) / some[0].size}%`;
    const places = [...mistake.exercises].map((id) => exercises.get(id).title).join(", ");
    return h(
      "li",
      {},
      h(
        "div.size",
        {},
        h("b", {}, mistake.size),
        quiet(mistake.size === 1 ? " student" : " students"),
        bar,
      ),
      h(
        "div",
        {},
        link(address("mistake", mistake.id), mistake.title),
        h("p.quiet", {}, places, mistakeTag(mistake)),
        mistake.code && h("code", {}, mistake.code),
      ),
      h("div.example", {}, exampleOf(mistake)),
    );
  };
  return inPortions(h("ul.mistakes"), some, size, item);
}
