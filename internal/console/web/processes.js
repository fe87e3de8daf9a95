// The table of processes, and the details of one device.

/** @param {Status} status */
function drawProcesses(status) {
	/** @type {[string, (process: Process) => string][]} */
	const all = [
		["process", (p) => p.name], ["state", (p) => p.state], ["busy", (p) => percent(loadOf(p, status))], ["processed", (p) => whole(p.processed)],
		["queued", (p) => whole(p.queued)], ["skipped", (p) => whole(skipsOf(p))], ["restarts", (p) => whole(p.restarts ?? 0)],
		["CPU", (p) => duration(p.cpu_seconds)], ["memory", (p) => bytes(p.private_bytes)], ["activity", (p) => p.activity],
	];
	const columns = all.filter(([title]) => !snapshot || !["state", "queued", "memory", "activity"].includes(title));
	const filter = /** @type {HTMLInputElement} */ (byId("filter")).value.trim().toLowerCase();
	const rows = status.processes.filter((p) => p.name.toLowerCase().includes(filter)).map((p) => {
		const kind = p.state === "ERROR" ? "down" : p.device === status.bottleneck ? "bottleneck" : "";
		return html("tr", { class: kind, "data-name": p.device }, ...columns.map(([, value]) => html("td", {}, value(p))));
	});
	byId("processes").replaceChildren(html("tr", {}, ...columns.map(([title]) => html("th", {}, title))), ...rows);
}

/** @param {string} title @param {[string, string][]} pairs */
const definitions = (title, pairs) =>
	pairs.length ? [html("h3", {}, title), html("dl", {}, ...pairs.flatMap(([term, value]) => [html("dt", {}, term), html("dd", {}, value)]))] : [];

/** @param {number} ms */
const day = (ms) => (ms > 9e12 ? "for ever" : new Date(ms).toISOString().slice(0, 19).replace("T", " "));

let shownDetails = "";

/** Shows a device or, for "", the supervisor. @param {string} name */
async function drawDetails(name) {
	const details = await ask("details", { name }).catch((/** @type {Error} */ error) => error.message);
	// Redrawing would lose what the user has scrolled to or marked.
	if (shownDetails === (shownDetails = JSON.stringify([name, details]))) return;
	const title = html("h2", {}, name || "supervisor");
	if (typeof details === "string") {
		byId("details").replaceChildren(title, html("p", { class: "dim" }, details));
		return;
	}
	const lines = details.log.toReversed().map(({ level, text }) => html("div", { class: level >= 8 ? "bad" : level >= 4 ? "warn" : "" }, text));
	byId("details").replaceChildren(title,
		...definitions("Conditions", details.conditions.map(({ path, object }) => [path, object ? `${object.id}, ${day(object.valid_from)} to ${day(object.valid_until)}` : "none in use"])),
		html("h3", {}, "Log"), html("div", { class: "log" }, ...(lines.length ? lines : ["nothing yet"])),
		...definitions("Options", Object.entries(details.options).map(([option, values]) => [option, values.join(", ")])));
}
