// The pages about the class. Each gives its `title`, the `trail` that leads to it, and its `body`.

const crumbOf = (exercise) => [exercise.title, address("exercise", exercise.id)];

function listLinks() {
  return [...lists].map(([id, list]) => ({
    list,
    href: address("students", id),
    count: headcount(everyone.filter(list.has)),
  }));
}

async function classPage() {
  const notice = ({ list, href, count }) =>
    h(`a.${list.isUrgent ? "urgent" : ""}`, { href }, h("b", {}, count), " ", list.title);
  const score = (value) =>
    graded.length ? [points(Number(value.toFixed(1))), quiet(` of ${points(report.outOf)}`)] : "–";
  const full = headcount(graded.filter((s) => binOf(s.raw) === BINS));
  const hasGroups = headcount(report.submissions) > report.submissions.length;
  return {
    body: [
      figures(
        [
          "Students",
          [
            headcount(report.submissions),
            hasGroups && quiet(` in ${counted(report.submissions.length, "submission")}`),
          ],
        ],
        ["Mean", score(report.mean)],
        ["Median", score(report.median)],
        ["Full marks", percent(full, headcount(graded))],
      ),
      h(
        "nav.notices",
        { ariaLabel: "Needs a look" },
        listLinks()
          .filter(({ count }) => count)
          .map(notice),
      ),
      h(
        "div.columns",
        {},
        section(
          "Where the class struggled",
          h("p.quiet", {}, "Students in each exercise, and the points lost on average."),
          exerciseChart(),
        ),
        section(
          "Scores",
          h("p.quiet", {}, "The autograder's, before late penalties."),
          histogram(),
        ),
      ),
      section("Commonest mistakes", await mistakeList(report.mistakes, 8)),
    ],
  };
}

async function mistakesPage(kind = "") {
  const kinds = new Map([
    ["", ["All", () => true]],
    ["named", ["Known", (m) => m.isNamed]],
    ["unnamed", ["No hint yet", (m) => !m.isNamed]],
  ]);
  if (!kinds.has(kind)) return null;
  const those = (id) => report.mistakes.filter(kinds.get(id)[1]);
  shown.choice = address("mistakes", kind);
  return {
    title: "Mistakes",
    body: [
      h(
        "p.quiet",
        {},
        "Students who got the same hint, or gave identical wrong answers that have none.",
      ),
      choices(
        [...kinds].map(([id, [label]]) => [label, address("mistakes", id), those(id).length]),
      ),
      await mistakeList(those(kind), 25),
    ],
  };
}

// The students with one outcome in an exercise or a check; by default all who did not pass.
function byOutcome(field, item, letter, words, options) {
  const kind = field === "checks" ? "check" : "exercise";
  const counts = tally(field, item.n);
  shown.choice = address(kind, item.id, letter);
  shown.startsAt = letter && "#who";
  const controls = choices([
    ["lost points", address(kind, item.id, ""), sum(Object.values(counts)) - counts.p - counts.u],
    ...Object.keys(words).map((c) => [words[c], address(kind, item.id, c), counts[c]]),
  ]);
  const some = report.submissions.filter((s) =>
    letter ? s[field][item.n] === letter : !"pu".includes(s[field][item.n]),
  );
  return studentTable(some, options).then((made) =>
    Object.assign(section("Students", controls, made), { id: "who" }),
  );
}

async function exercisePage(id, letter = "") {
  const exercise = exercises.get(id);
  if (!exercise) return null;
  const counts = tally("exercises", exercise.n);
  const columns = [numbers("Here", ({ s }) => s.points[exercise.n])];
  return {
    title: exercise.title,
    body: [
      figures(
        [
          "Mean",
          [
            points(Number((exercise.points - meanLoss(exercise)).toFixed(1))),
            quiet(` of ${points(exercise.points)}`),
          ],
        ],
        ["Full marks", passRate(counts)],
        ["Not started", counts.n],
      ),
      section("Checks", checkChart(checksOf(exercise))),
      section(
        "Mistakes",
        await mistakeList(
          report.mistakes.filter((m) => m.exercises.has(id)),
          5,
        ),
      ),
      await byOutcome("exercises", exercise, letter, EXERCISE_WORDS, {
        columns,
        exerciseOf: () => id,
      }),
    ],
  };
}

async function checkPage(id, letter = "") {
  const check = checks.get(id);
  if (!check) return null;
  const columns = [{ title: "Outcome", value: ({ s }) => outcomes[s.checks[check.n]] }];
  const own = report.mistakes.filter((mistake) => mistake.checks.has(id));
  return {
    title: check.title,
    tags: check.isHidden && tag("hidden", "hidden"),
    trail: [crumbOf(exercises.get(check.exercise))],
    body: [
      h(
        "p.quiet",
        {},
        h("code", {}, id),
        `, worth ${counted(check.points, "point")}.`,
        check.unsimulated > 0 &&
          ` The simulated GPU gave up for ${counted(check.unsimulated, "student")}, so the CPU answered.`,
      ),
      checkChart([check]),
      own.length > 0 && section("Mistakes that show here first", await mistakeList(own, 5)),
      await byOutcome("checks", check, letter, outcomes, {
        columns,
        exerciseOf: () => check.exercise,
      }),
    ],
  };
}

async function mistakePage(id) {
  const mistake = mistakes.get(id);
  if (!mistake) return null;
  const check = checks.get(mistake.check);
  const checkOf = (submission) => checks.get(mistake.checkOf.get(submission.id));
  const exerciseOf = (submission) => checkOf(submission).exercise;
  const first = submissions.get(mistake.shownBy);
  const members = [first, ...mistake.submissions.filter((submission) => submission !== first)];
  return {
    title: mistake.title,
    tags: mistakeTag(mistake),
    trail: [crumbOf(exercises.get(check.exercise))],
    body: [
      h(
        "p",
        {},
        `${counted(mistake.size, "student")}, as in `,
        link(address("check", check.id), check.title),
        check.isHidden && tag("hidden", "hidden"),
      ),
      exampleOf(mistake),
      mistake.command &&
        section(
          "Give it a hint",
          h(
            "p",
            {},
            "Run this in the course. It asks for your hint, and learns the bug from the answers of ",
            h("bdi", {}, namesOf(first)),
            ". The code is not copied.",
          ),
          h(
            "div.command",
            {},
            h("code", {}, mistake.command),
            copyButton("Copy", () => mistake.command),
          ),
        ),
      section(
        "Their code",
        await sideBySide(members, (s, details) => functionsBehind(checkOf(s), details), exerciseOf),
      ),
      section("Students", await studentTable(mistake.submissions, { exerciseOf })),
    ],
  };
}

async function studentsPage(id = "") {
  const list = id ? lists.get(id) : { title: "Students", has: () => true };
  if (!list) return null;
  shown.choice = address("students", id);
  const columns = list.remark
    ? [{ title: "Why", value: ({ s }) => list.remark(s), className: "remark" }]
    : [];
  const others = listLinks().map(({ list, href, count }) => [list.title, href, count]);
  return {
    title: list.title,
    body: [
      choices([["All", address("students", ""), headcount(everyone)], ...others]),
      list.about && h("p.quiet", {}, list.about),
      await studentTable(everyone.filter(list.has), { columns }),
      legend(
        EXERCISE_WORDS,
        report.exercises.map(({ n }) => tally("exercises", n)),
      ),
    ],
  };
}

async function scoresPage(bin) {
  if (!(Number(bin) >= 0 && Number(bin) <= BINS)) return null;
  return {
    title: binTitle(Number(bin)),
    body: await studentTable(graded.filter((s) => binOf(s.raw) === Number(bin))),
  };
}

const SAME_CODE = `These functions are the same but for comments, layout and names. That is a fact about the code,
  and says nothing of how it came about: people who follow one handout often write the same thing.`;
const membersOf = (match) => match.members.map((id) => submissions.get(id));

async function sameCodePage(id) {
  if (id) return matchPage(matches.get(id));
  const who = (match) => {
    const rest = match.members.length - 3;
    return link(
      address("same", match.id),
      membersOf(match).slice(0, 3).map(namesOf).join("; "),
      rest > 0 && ` and ${rest} more`,
    );
  };
  const columns = [
    {
      title: "Submissions",
      value: (match) =>
        membersOf(match)
          .flatMap((s) => s.students.flat())
          .join(" "),
      show: who,
    },
    numbers("How many", (match) => match.members.length, "wide"),
    { title: "Functions", value: (match) => match.functions.join(", "), className: "wide" },
    {
      ...numbers("Same", (match) => match.forms.length / match.outOf),
      show: (match) => `${match.forms.length} of ${match.outOf}`,
    },
    numbers("Lines", (match) => match.lines),
  ];
  const rule = ` Short functions (under ${report.fewestStatements} statements, or simple ones) and the handout's own code are left out.
    Much code shared by few comes first.`;
  return {
    title: "Same code",
    body: [
      h("p.quiet", {}, SAME_CODE, rule),
      await table(report.matches, columns, { search: "Search by student or function" }),
    ],
  };
}

async function matchPage(match) {
  if (!match) return null;
  const shared = (_, { files }) => ({
    functions: match.forms.flatMap((form) =>
      files
        .flatMap((file) =>
          file.functions
            .filter((found) => found.form === form)
            .map((found) => ({ ...found, file })),
        )
        .slice(0, 1),
    ),
  });
  return {
    title: `${counted(match.forms.length, "function")} in ${counted(match.members.length, "submission")}`,
    trail: [["Same code", address("same")]],
    body: [
      h("p.quiet", {}, SAME_CODE),
      await sideBySide(membersOf(match), shared),
      section("Students", await studentTable(membersOf(match))),
    ],
  };
}
