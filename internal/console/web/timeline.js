// A row for each process, and a bar for each of its recent calls, coloured by timeframe.

/** @param {Span[]} spans @param {Status} status */
function drawTimeline(spans, status) {
	const root = byId("timeline");
	const [rowHeight, left, top] = [20, 170, 18];
	const rows = [...new Set(spans.map((span) => span.process))].sort((a, b) => a - b);
	const endOf = (/** @type {Span} */ span) => span.end || status.seconds;
	const to = Math.max(...spans.map(endOf));
	const from = (spans.find((span) => span.process === 0) ?? spans[0])?.start ?? 0;
	const x = (/** @type {number} */ time) => left + (Math.max(0, time - from) / (to - from || 1)) * (root.clientWidth - left - 4);

	/** @type {SVGElement[]} */
	const marks = rows.map((process, row) => svg("text", { class: "dim", y: top + row * rowHeight + 13 }, shortened(status.processes[process].name, 26)));
	for (let i = 0; i < 5 && spans.length; i++) {
		const time = from + ((to - from) * i) / 5;
		marks.push(svg("line", { x1: x(time), x2: x(time), y2: top + rows.length * rowHeight }), svg("text", { class: "dim", x: x(time) + 4, y: 11 }, `−${duration(to - time)}`));
	}
	for (const span of spans) {
		const y = top + rows.indexOf(span.process) * rowHeight;
		const fill = `hsl(${(span.tf * 47) % 360} 55% 62%)`;
		const words = `timeframe ${span.tf}: ${duration(endOf(span) - span.start)}, after ${duration(span.start - span.ready)} in the queue`;
		marks.push(
			svg("rect", { x: x(span.ready), y: y + 16, width: x(span.start) - x(span.ready), height: 1, fill }),
			svg("rect", { class: span.faulty ? "faulty" : "", x: x(span.start), y: y + 3, width: Math.max(2, x(endOf(span)) - x(span.start) - 1), height: 12, rx: 2, fill }, svg("title", {}, words)));
	}
	root.setAttribute("height", String(top + rows.length * rowHeight));
	root.replaceChildren(...marks);
}
