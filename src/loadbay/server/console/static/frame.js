// What every page does for someone who is signed in.

import { api, poll } from "./http.js";
import { localize, refresh } from "./live.js";

localize(document);
if (document.querySelector("[data-live]")) poll(refresh, 3000);

document.querySelector("[data-sign-out]").addEventListener("click", async () => {
  await api("POST", "/sign-out");
  location.assign("/sign-in");
});
