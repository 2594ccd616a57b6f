// bear.mjs CLIENTS URL LOGIN PASSWORD: executes a schedule through GoodData's JavaScript client, and prints what it saw.
import { pathToFileURL } from "node:url";

const [clients, url, login, password] = process.argv.slice(2);
if (new URL(url).hostname !== "127.0.0.1") throw new Error("This is only for a server on loopback.");
const entry = `${clients}/node_modules/@gooddata/api-client-bear/esm/gooddata-node.js`;
const sdk = (await import(pathToFileURL(entry))).getFactory({});
// The configuration's own `domain` is always made https.
sdk.xhr.configStorage.domain = url;

await sdk.user.login(login, password);
const body = { execution: { params: { retry: "true" } } };
let { execution } = await sdk.xhr.postParsed("/gdc/projects/shop/schedules/tenants/executions", { body });
const first = execution.status;
while (["SCHEDULED", "RUNNING"].includes(execution.status)) {
  await new Promise((resolve) => setTimeout(resolve, 25));
  ({ execution } = await sdk.xhr.getParsed(execution.links.self));
}
const before = await sdk.user.isLoggedIn();
await sdk.user.logout();
console.log(JSON.stringify({ statuses: [first, execution.status], loggedIn: [before, await sdk.user.isLoggedIn()] }));
