// The Scheduling dialog's fields as a schedule of the project file.

const FROM_FIELDS = ["continuous", "cron", "after", "after_all", "every", "weekdays", "day", "start", "timezone", "reload_every", "missed"];

const currentOf = (form) => JSON.parse(form.dataset.schedule);

// Hidden fields are disabled too, so that they are neither checked nor read.
export function showFields(form) {
  const { unit, count, date, time } = form.elements;
  const rhythms = unit.value ? [unit.value, count.value + unit.value] : [currentOf(form).cron && "cron"];
  for (const part of form.querySelectorAll("[data-for]")) {
    part.hidden = !part.dataset.for.split(" ").some((rhythm) => rhythms.includes(rhythm));
    for (const input of part.querySelectorAll("input")) input.disabled = part.hidden;
  }
  form.querySelector("[data-interval-noun]").textContent = `(${unit.selectedOptions[0].dataset.noun})`;
  date.required = Boolean(time.value);
}

// Keys that have no field, such as `retry`, stay as they are.
export function scheduleOf(form) {
  const fields = new FormData(form);
  const { enabled, ...kept } = currentOf(form);
  const missed = fields.get("missed") === "skip" && "skip";
  if (!fields.get("unit")) return filled({ ...kept, missed });
  for (const key of FROM_FIELDS) delete kept[key];
  const [zone, reload] = ["timezone", "reload_every"].map((name) => fields.get(name)?.trim());
  return filled({
    every: Number(fields.get("count")) + fields.get("unit"),
    weekdays: fields.getAll("weekdays"),
    day: Number(fields.get("day")),
    start: fields.get("date") && `${fields.get("date")} ${fields.get("time") || "00:00"}`,
    timezone: zone !== "UTC" && zone,
    reload_every: /^\d+$/.test(reload) && Number(reload) ? Number(reload) : reload,
    missed,
    ...kept,
  });
}

const filled = (values) => Object.fromEntries(Object.entries(values).filter(([, value]) => value && value.length !== 0));

export function yamlOf(schedule) {
  const spell = (key, value) => {
    if (Array.isArray(value)) return `[${value.map((each) => spell(key, each)).join(", ")}]`;
    return ["start", "cron", "after", "after_all"].includes(key) ? JSON.stringify(value) : value;
  };
  return ["schedule:", ...Object.entries(schedule).map(([key, value]) => `  ${key}: ${spell(key, value)}`)].join("\n");
}
