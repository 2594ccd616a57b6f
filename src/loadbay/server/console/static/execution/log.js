// The end of the log of one step, or of all. It follows new lines unless the reader has scrolled up.

import { api } from "../http.js";
import { localTime } from "../live.js";
import { element } from "./elements.js";

const MOST_FOLLOWED = 2000;
const pane = document.getElementById("log"), list = pane.querySelector("ol"), earlier = pane.querySelector("button");
let chosen = null;

function lines(range) {
  const query = new URLSearchParams(chosen ? { step: chosen, ...range } : range);
  return api("GET", `${location.pathname}/log?${query}`);
}

function item(line) {
  const made = element("li", line.level), time = element("time", "", localTime(line.time).slice(11));
  made.value = line.id;
  time.title = localTime(line.time);
  made.append(time, " ");
  if (line.step !== chosen) made.append(element("b", "", line.step), " ");
  if (line.level !== "info") made.append(element("em", "", line.level), " ");
  made.append(line.message);
  return made;
}

export async function followLog(step) {
  if (step !== chosen) {
    list.replaceChildren();
    earlier.hidden = true;
  }
  chosen = step;
  const last = list.lastChild, page = await lines({ after: last?.value ?? 0 });
  if (step !== chosen || last !== list.lastChild || !page.lines.length) return;
  const isAtEnd = pane.scrollHeight - pane.scrollTop - pane.clientHeight < 24;
  // More has come than one answer holds. Starting again leaves no gap, but must not take away what is being read.
  if (page.has_earlier) {
    if (last && !isAtEnd) return pane.addEventListener("scrollend", catchUp, { once: true });
    list.replaceChildren();
    earlier.hidden = false;
  }
  list.append(...page.lines.map(item));
  if (last && !isAtEnd) return;
  for (const old of [...list.children].slice(0, -MOST_FOLLOWED)) {
    old.remove();
    earlier.hidden = false;
  }
  pane.scrollTop = pane.scrollHeight;
}

const catchUp = () => followLog(chosen);

earlier.addEventListener("click", async () => {
  const first = list.firstChild, page = await lines({ before: first.value });
  if (first !== list.firstChild) return;
  const below = pane.scrollHeight - pane.scrollTop;
  list.prepend(...page.lines.map(item));
  earlier.hidden = !page.has_earlier;
  pane.scrollTop = pane.scrollHeight - below;
  pane.focus();
});
