// What the server answers, and how to ask it. The page's scripts share one scope.

/**
 * @typedef {{name: string, type: string, replicas: number, expendable: boolean}} Device
 * @typedef {{name: string, version: string, controlled: boolean, devices: Device[],
 *   edges: {from: number, to: number, descriptors: string[]}[]}} Graph
 * @typedef {{name: string, device: string, replica: number, state: string, activity: string, queued: number, processed: number,
 *   passed_over: number, skipped?: Record<string, number>, restarts?: number, load: number, work_seconds: number,
 *   cpu_seconds: number, private_bytes: number}} Process
 * @typedef {{state: string, run: number, seconds: number, drained: boolean, in_flight: number, bottleneck?: string, reason?: string,
 *   stalled?: boolean, timeframes: {admitted: number, completed: number, damaged: number, failed: number},
 *   totals: Record<string, number>, memory_bytes: number, pool_bytes: number, processes: Process[]}} Status
 * @typedef {{seconds: number, timeframes: number, input_bytes: number, cpu_seconds: number, pool_bytes: number, private_bytes: number}} Point
 * @typedef {{process: number, tf: number, ready: number, start: number, end: number, faulty?: boolean}} Span
 * @typedef {{title: string, serial: number, caption: string, choices: string[]}} Drawing
 * @typedef {{status: Status, history: Point[], timeline: Span[], views: Drawing[]}} State
 * @typedef {{options: Record<string, string[]>, log: {level: number, text: string}[],
 *   conditions: {path: string, object: {id: string, valid_from: number, valid_until: number} | null}[]}} Details
 * @typedef {{title: string, marks: "bars" | "cells" | "ellipses" | "paths", x_label: string, y_label: string, z_label: string,
 *   x: number[], y: number[], z: number[], dx: number[], dy: number[], ends: number[], extent: number[] | null}} Plot
 * @typedef {{graph: Graph, state: State, details: Details, plots: Plot[], login: string, start: string, stop: string}} Answers
 */

/** All answers if this page is a report, by path and arguments. @type {Record<string, unknown> | null} */
const snapshot = JSON.parse(document.getElementById("snapshot")?.textContent ?? "null");

/**
 * @template {keyof Answers} Path
 * @param {Path} path
 * @param {Record<string, string>} args
 * @param {{method?: string, secret?: string}} how
 * @returns {Promise<Answers[Path]>}
 */
async function ask(path, args = {}, { method = "GET", secret } = {}) {
	if (snapshot) {
		const key = [path, ...Object.entries(args).map(([name, value]) => `${name}=${value}`)].join(" ");
		return /** @type {Answers[Path]} */ (snapshot[key] ?? snapshot[path]);
	}
	const headers = { Authorization: `Bearer ${secret ?? localStorage.getItem("key")}` };
	const response = await fetch(`api/${path}?${new URLSearchParams(args)}`, { method, headers });
	if (!response.ok) throw new Error(await response.text());
	return response.json();
}

/** Trades the token in the address for a key, and keeps it out of the browser's history. */
async function logIn() {
	const secret = new URLSearchParams(location.hash.slice(1)).get("token");
	if (!secret || snapshot) return;
	history.replaceState(null, "", location.pathname);
	localStorage.setItem("key", await ask("login", {}, { method: "POST", secret }));
}
