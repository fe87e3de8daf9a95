// Keeps the page up to date, and passes on the operator's commands.

/** @param {string} text */
function notify(text) {
	byId("notice").textContent = text;
	byId("notice").hidden = !text;
}

/** The one sentence that the operator needs, and how bad it is. @param {Status} status @returns {[string, string]} */
function verdictOf(status) {
	const { admitted, damaged, failed } = status.timeframes;
	if (status.state === "ERROR" || status.stalled) return [status.reason ?? "", "bad"];
	if (status.reason) return [status.reason, status.bottleneck === status.processes[0].device ? "" : "warn"];
	if (status.state === "EXITING") {
		return damaged + failed ? [`Finished, with ${whole(damaged)} damaged and ${whole(failed)} failed of ${whole(admitted)} timeframes.`, "warn"]
			: [`Finished in ${duration(status.seconds)}. Every admitted timeframe is completed.`, ""];
	}
	return [status.drained ? "The input has ended, and all of it is processed." : "No run is under way.", ""];
}

/** @param {Status} status @param {Point[]} points */
function drawOverview(status, points) {
	const pill = byId("state");
	pill.textContent = snapshot && status.state === "EXITING" ? "FINISHED" : status.state;
	pill.className = `pill ${{ RUNNING: "good", ERROR: "bad" }[status.state] ?? ""}`;
	byId("run").textContent = status.run ? `run ${status.run}` : "";
	[byId("reason").textContent, byId("reason").className] = verdictOf(status);
	/** @type {HTMLButtonElement} */ (byId("start")).disabled = status.state !== "READY" && status.state !== "IDLE";
	/** @type {HTMLButtonElement} */ (byId("stop")).disabled = status.state !== "RUNNING";

	const { admitted, completed, damaged, failed } = status.timeframes;
	const rate = snapshot || !points.length ? admitted / status.seconds : rateAt(points, "timeframes", points.length - 1);
	const pool = snapshot ? Math.max(...points.map((p) => p.pool_bytes)) : status.pool_bytes;
	/** @type {[string, string, boolean?][]} */
	const figures = [
		["timeframes/s", threeDigits(rate)], ["in flight", whole(status.in_flight)],
		[`completed, of ${whole(admitted)}`, whole(completed)], ["damaged", whole(damaged), damaged > 0], ["failed", whole(failed), failed > 0],
		[`pool, of ${bytes(status.memory_bytes)}`, bytes(pool)],
		...Object.entries(status.totals).slice(0, 3).map(([name, n]) => /** @type {[string, string]} */ ([name.replaceAll("_", " "), name.endsWith("_bytes") ? bytes(n) : compact(n)])),
	];
	byId("figures").replaceChildren(...figures.map(([label, value, bad]) => html("div", { class: bad ? "bad" : "" }, html("b", {}, value), html("span", { class: "dim" }, label))));
}

/** @param {Status} status */
const busiestOf = (status) => status.processes.reduce((a, b) => (b.work_seconds > a.work_seconds ? b : a)).device;

class Page {
	/** @param {Graph} graph */
	constructor(graph) {
		/** The device that the user picked. Until then the details follow the bottleneck. @type {string | null} */
		this.picked = null;
		/** @type {Point[]} */
		this.points = [];
		/** @type {Map<string, ViewCard>} */
		this.cards = new Map();
		this.graph = new GraphView(graph, (name) => this.pick(name));
		this.charts = new Charts();
		byId("version").textContent = `Driftline ${graph.version}`;
		byId("controls").hidden = Boolean(snapshot);
		byId("start").hidden = byId("run-number").hidden = !graph.controlled;
		byId("controls").addEventListener("submit", (event) => {
			event.preventDefault();
			this.command("start");
		});
		byId("stop").addEventListener("click", () => confirm("Stop the run? Admitted timeframes are finished first.") && this.command("stop"));
		byId("filter").addEventListener("input", () => this.refresh());
		byId("processes").addEventListener("click", (event) => {
			const name = /** @type {Element} */ (event.target).closest("tr")?.dataset.name;
			if (!name) return;
			this.graph.moved = false;
			this.pick(name);
			scrollTo(0, 0);
		});
	}

	/** Picking a device again shows the supervisor. @param {string} name */
	pick(name) {
		this.picked = this.picked === name ? "" : name;
		this.refresh();
	}

	/** @param {"start" | "stop"} verb */
	async command(verb) {
		const number = /** @type {HTMLInputElement} */ (byId("run-number"));
		try {
			await ask(verb, { run: number.value }, { method: "POST" });
			number.value = "";
			notify("");
		} catch (error) {
			notify(/** @type {Error} */ (error).message);
		}
	}

	async refresh() {
		const state = await ask("state", { after: String(this.points.at(-1)?.seconds ?? -1) });
		const fresh = state.history.filter((p) => p.seconds > (this.points.at(-1)?.seconds ?? -1));
		this.points = [...this.points, ...fresh].slice(-3600);
		const selected = this.picked ?? state.status.bottleneck ?? (snapshot ? busiestOf(state.status) : "");
		drawOverview(state.status, this.points);
		this.graph.update(state.status, selected);
		this.charts.update(this.points);
		drawTimeline(state.timeline, state.status);
		drawProcesses(state.status);
		await drawDetails(selected);
		for (const drawing of state.views) {
			if (!this.cards.has(drawing.title)) this.cards.set(drawing.title, new ViewCard(drawing.title));
			await this.cards.get(drawing.title)?.update(drawing);
		}
	}
}

addEventListener("DOMContentLoaded", async () => {
	const tryLogIn = () => logIn().then(() => notify(""), (/** @type {Error} */ error) => notify(error.message));
	addEventListener("hashchange", tryLogIn);
	await tryLogIn();
	const page = new Page(await ask("graph"));
	await page.refresh();
	while (!snapshot) {
		await new Promise((resume) => setTimeout(resume, 1000));
		if (document.hidden) continue;
		await page.refresh().catch(() => {
			[byId("state").textContent, byId("state").className] = ["NO ANSWER", "pill bad"];
			[byId("reason").textContent, byId("reason").className] = ["The workflow has ended or cannot be reached. This is its last known state.", "bad"];
		});
	}
});
