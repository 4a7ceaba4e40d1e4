//! Figures and names as the page writes them.

const WEIGHTS = {
  most: { title: "Most", about: "the most bytes held at once", short: "held at once" },
  held: { title: "Held", about: "bytes held when the process peaked", short: "at the process's peak" },
  bytes: { title: "Bytes", about: "bytes allocated in all", short: "in all" },
  count: { title: "Count", about: "allocations", short: "allocations" },
  largest: { title: "Largest", about: "bytes of the largest allocation", short: "one allocation" },
  gap: { title: "Gap", about: "bytes held when the process's live bytes were furthest above its reserved bytes", short: "held when most was unreserved" },
  left: { title: "Left", about: "bytes still live at exit", short: "live at exit" },
};

/** What a failed request does, from best to worst. */
const FAILURES = ["returns", "throws", "unknown", "aborts"];

const number = new Intl.NumberFormat("en").format;
/** Rounds as the terminal's figures do. */
const tenths = new Intl.NumberFormat("en", {
  minimumFractionDigits: 1, maximumFractionDigits: 1, roundingMode: "halfEven", useGrouping: false,
}).format;
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
/** Rounded down, so that only everything reads as 100%. */
const percent = (part, whole) => `${(Math.floor((part / whole) * 1000 + 1e-9) / 10).toFixed(1)}%`;
const amount = (weight, value) => (weight === "count" ? number(value) : size(value));
const place = ({ file, line }) => (line ? `${file}:${line}` : file);

function size(bytes) {
  if (bytes === null) return "?";
  if (bytes < 1024) return `${Math.round(bytes)} B`;
  const power = Math.min(6, Math.floor(Math.log2(bytes) / 10));
  return `${tenths(bytes / 1024 ** power)} ${"KMGTPE"[power - 1]}iB`;
}

function figure(figures, weight) {
  const isBound = (weight === "most" ? figures.highWaterIsBound || figures.lowerBound : weight !== "largest" && figures.lowerBound) && figures[weight] !== null;
  return (isBound ? "≥" : "") + amount(weight, figures[weight]);
}

/** `Table::grow` for `engine::aggregate::Table::grow`, `sort::merge` for `engine::sort::merge`. */
function shortName(name) {
  const text = name.slice(0, 500);
  if (!text.includes("::")) return text.replace(/^(?:[a-z]\w*\.)+(?=[A-Z])/, "");
  return text
    .replace(/(?:::\{\{?closure[^}]*\}\}?)+/g, "::{closure}")
    .replace(/\b(?:[a-z_]\w*::)+(?=[A-Z])/g, "")
    .replace(/^(?:[a-z_]\w*::)+(?=[a-z_]\w*::[a-z_])/, "");
}
