// Tables that sort, search and page, by DataTables.

let library;

async function loadLibrary() {
  const [script, styles] = await Promise.all(["tables-js", "tables-css"].map(unpacked));
  document.head.prepend(h("style", {}, styles));
  return import(URL.createObjectURL(new Blob([script], { type: "text/javascript" })));
}

// A column has a `title`, and a row's `value` to sort and search by. `show` may make an element.
async function table(rows, columns, { order = [], search, controls = [] }) {
  const { jQuery } = await (library ??= loadLibrary());
  const { DataTable } = jQuery.fn;
  const escape = DataTable.util.escapeHtml;
  const column = ({ title, value, show = value, isNumber, className = "" }) => ({
    // DataTables takes any string for HTML, even to search in it.
    title: escape(title),
    data: null,
    type: isNumber ? "num" : "string-utf8",
    className,
    searchable: !isNumber,
    orderSequence: ["asc", "desc"],
    render(_, purpose, row) {
      if (purpose === "display") return h("span", {}, show(row));
      if (isNumber) return value(row) ?? -1;
      return purpose === "filter" ? escape(value(row)) : value(row);
    },
  });
  const element = h("table");
  const holder = h("div.table", {}, element);
  const kept = visit();
  const api = jQuery(element).DataTable({
    data: rows,
    columns: columns.map(column),
    order,
    autoWidth: false,
    pageLength: 25,
    layout: {
      topStart: "search",
      topEnd: h("div.controls", {}, controls),
      bottomEnd: { paging: { buttons: 5, firstLast: false } },
    },
    language: {
      search: "",
      searchPlaceholder: search,
      info: "_START_–_END_ of _TOTAL_",
      infoEmpty: "",
      infoFiltered: "(from _MAX_)",
      emptyTable: "None.",
      zeroRecords: "Nothing matches.",
    },
    stateSave: true,
    stateSaveCallback: (_, state) => (kept.table = state),
    stateLoadCallback: () => kept.table ?? null,
  });
  holder.querySelector("input").ariaLabel = search;
  shown.table = api;
  return holder;
}

// Paper has no next page to turn to.
addEventListener("beforeprint", () => shown.table?.page.len(-1).draw());
addEventListener("afterprint", () => shown.table?.page.len(25).draw());

const listedRows = () => shown.table.rows({ search: "applied" }).data().toArray();
const numbers = (title, value, className) => ({
  title,
  value,
  show: (row) => points(value(row)),
  isNumber: true,
  className,
});

function markColumns() {
  const isLate = report.submissions.some((s) => s.daysLate || s.hasNoTime);
  const byHand = (own) => (own.includes(null) ? null : sum(own));
  return [
    numbers("Score", ({ s }) => s.raw),
    isLate && numbers("Days late", ({ s }) => s.daysLate ?? null, "wide"),
    isLate && numbers("Penalised", ({ s }) => s.penalised, report.written.length ? "wide" : ""),
    report.written.length && numbers("By hand", ({ s }) => byHand(s.byHand), "wide"),
    report.written.length && numbers("Final", ({ s }) => s.final),
  ].filter(Boolean);
}

function exerciseSquares({ s }) {
  if (s.isAbsent) return null;
  const square = ({ id, title, n, points: outOf }) => {
    const said = `${title}: ${points(s.points[n])} of ${points(outOf)}, ${EXERCISE_WORDS[s.exercises[n]]}`;
    return h(`a.is-${s.exercises[n]}`, {
      href: address("student", s.id, id),
      title: said,
      tabIndex: -1,
    });
  };
  return h("span.squares", {}, report.exercises.map(square));
}

// One row for each student. `exerciseOf` says where in a submission's code its link leads.
function studentTable(some, { columns = [], controls = [], exerciseOf = () => "" } = {}) {
  const rows = some.flatMap((s) =>
    s.students.map(([name, sid, email]) => ({ s, name: name || s.id || "", sid, email })),
  );
  const emails = () =>
    listedRows()
      .map(({ email }) => email)
      .filter(Boolean)
      .join(", ");
  const nameCell = ({ s, name }) =>
    s.isAbsent
      ? [name, tag("handed in nothing")]
      : link(address("student", s.id, exerciseOf(s)), name);
  const all = [
    { title: "Student", value: ({ name }) => name, show: nameCell },
    rows.some(({ sid }) => sid) && { title: "SID", value: ({ sid }) => sid, className: "wide" },
    rows.some(({ email }) => email) && {
      title: "Email",
      value: ({ email }) => email,
      className: "wide",
    },
    ...columns,
    {
      title: "Exercises",
      value: ({ s }) => s.exercises.split("p").length,
      show: exerciseSquares,
      isNumber: true,
      className: "by-exercise wide",
    },
    ...markColumns(),
  ].filter(Boolean);
  const copy = rows.some(({ email }) => email) && copyButton("Copy emails", emails);
  shown.exerciseOf = exerciseOf;
  return table(rows, all, {
    order: [[0, "asc"]],
    search: "Search by name, SID or email",
    controls: [controls, copy],
  });
}

// Links that narrow a table, each with a label, an address and a number of students.
function choices(options) {
  const choice = ([label, href, count]) =>
    h("a", { href, ariaCurrent: href === shown.choice ? "true" : null }, label, " ", quiet(count));
  return h(
    "nav.choices",
    { ariaLabel: "Filter" },
    options.filter(([, href, count]) => count || href === shown.choice).map(choice),
  );
}
