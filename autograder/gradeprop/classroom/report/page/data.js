// The class, as contents.py wrote it.

const report = JSON.parse(document.getElementById("index").textContent);
const byId = (items) => new Map(items.map((item, n) => [item.id, Object.assign(item, { n })]));
const [exercises, checks, submissions] = [report.exercises, report.checks, report.submissions].map(
  byId,
);
const outcomes = Object.fromEntries(Object.entries(report.letters).map(([word, c]) => [c, word]));

// Every count is of students, and a group's submission has several.
const headcount = (some) => sum(some.map((submission) => submission.students.length));
const graded = report.submissions.filter((submission) => submission.raw !== null);
const namesOf = (submission) =>
  submission.students.map(([name]) => name || submission.id).join(", ");
const checksOf = (exercise) => report.checks.filter((check) => check.exercise === exercise.id);

for (const mistake of report.mistakes) {
  mistake.checkOf = new Map(mistake.members);
  mistake.checks = new Set(mistake.checkOf.values());
  mistake.exercises = new Set([...mistake.checks].map((id) => checks.get(id).exercise));
  mistake.submissions = mistake.members.map(([id]) => submissions.get(id));
  mistake.size = headcount(mistake.submissions);
}
const mistakes = byId(report.mistakes.sort((a, b) => b.size - a.size));
const matches = byId(report.matches);

// `field` is "checks" or "exercises", which hold one letter for each.
function tally(field, n) {
  const counts = Object.fromEntries(Object.keys(outcomes).map((letter) => [letter, 0]));
  for (const submission of report.submissions)
    counts[submission[field][n]] += submission.students.length;
  return counts;
}

function meanLoss(exercise, some = report.submissions) {
  const marked = some.filter((submission) => submission.points[exercise.n] !== null);
  const lost = marked.map((s) => (exercise.points - s.points[exercise.n]) * s.students.length);
  return sum(lost) / (headcount(marked) || 1);
}

// Tenths of the total. Full marks, and more, have a bar of their own.
const BINS = 10;
const binOf = (score) => Math.min(BINS, Math.floor((BINS * score) / (report.outOf || 1) + 1e-9));
const binStart = (bin) => points((bin * report.outOf) / BINS);

// The lists of students that have an address: a title, who is in it, and a remark on each.
const lists = new Map([
  [
    "errors",
    {
      title: "Not fully graded",
      about: "These have no score yet. Fix the cause, and run regrade again.",
      isUrgent: true,
      has: (s) => s.graderError,
      remark: (s) => s.graderError,
    },
  ],
  [
    "fell",
    {
      title: "Score fell",
      about: "Against the score in the export, before any late penalty.",
      isUrgent: true,
      has: (s) => s.fall,
      remark: (s) => describeFall(s, 3),
    },
  ],
  [
    "unmatched",
    {
      title: "Not matched to the roster",
      isUrgent: true,
      has: (s) => s.mismatch,
      remark: (s) => s.mismatch,
    },
  ],
  [
    "untimed",
    {
      title: "Time of upload unknown",
      about: "The late policy cannot be applied to these, so they have no mark yet.",
      isUrgent: true,
      has: (s) => s.hasNoTime,
    },
  ],
  ["unrun", { title: "Code could not be run", has: (s) => s.problem, remark: (s) => s.problem }],
  ["untouched", { title: "Stubs untouched", has: (s) => /^n+$/.test(s.exercises) }],
  ["absent", { title: "Handed in nothing", has: (s) => s.isAbsent }],
  ["late", { title: "Late", has: (s) => s.daysLate }],
  [
    "unmarked",
    { title: "Written marks missing", has: (s) => s.byHand.includes(null) && !s.isAbsent },
  ],
  ["earlier", { title: "Graded by an earlier build", has: (s) => s.earlierBuild }],
]);

// Those who handed in nothing have a row in the tables, but no page and no part in any figure.
const everyone = report.submissions.concat(
  report.absent.map((student) => ({
    isAbsent: true,
    students: [student],
    raw: null,
    penalised: null,
    final: null,
    byHand: report.written.map(() => null),
    points: report.exercises.map(() => null),
    exercises: "",
  })),
);

function describeFall({ fall, raw }, most = Infinity) {
  const { changes } = fall;
  return [
    `The score fell from ${points(fall.from)} to ${points(raw)}.`,
    ...changes.slice(0, most).map(([title, before, after]) => `${title} (${before} → ${after})`),
    changes.length > most && `And ${changes.length - most} more.`,
    !changes.length && "The export does not say which checks changed.",
  ]
    .filter(Boolean)
    .join("\n");
}

function unpacked(id) {
  const bytes = Uint8Array.from(atob(document.getElementById(id).textContent), (c) =>
    c.charCodeAt(0),
  );
  return new Response(
    new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")),
  ).text();
}

const blocks = new Map();
const fileIsRead = new Promise((resolve) => addEventListener("DOMContentLoaded", resolve));

async function detailsOf({ id, block }) {
  await fileIsRead;
  if (!blocks.has(block)) blocks.set(block, unpacked(`block-${block}`).then(JSON.parse));
  const { lines, details } = await blocks.get(block);
  const own = new Map(details).get(id);
  return {
    ...own,
    files: own.files.map((file) => ({ ...file, lines: file.lines.map((n) => lines[n]) })),
  };
}
