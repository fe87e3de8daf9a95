// Rates and memory over time, and what all plots share.

/** @param {Partial<import("uplot").Axis>} more @returns {import("uplot").Axis} */
const axis = (more) => ({ stroke: colour("dim"), grid: { stroke: colour("line"), width: 1 }, ticks: { show: false }, labelSize: 16, labelFont: "12px system-ui", ...more });

/**
 * A rate is taken over at least a few seconds and timeframes, since a timeframe can take longer than a point.
 * @param {Point[]} points @param {keyof Point} total @param {number} i
 */
function rateAt(points, total, i) {
	const span = Math.min(5, points[i].seconds / 2);
	let from = Math.max(0, i - 1);
	while (from > 0 && points[i].seconds - points[from].seconds < span) from--;
	return Math.max(0, points[i][total] - points[from][total]) / (points[i].seconds - points[from].seconds || 1);
}

/** Decimal units, in which an axis's steps are round. @param {number} n */
const roundBytes = (n) => `${compact(n).replace("B", "G").replace("K", "k").replace(/[kMGT]?$/, " $&")}B`;

class Charts {
	constructor() {
		/** @type {{title: string, spell: (n: number) => string, lines: {label: string, value: (points: Point[], i: number) => number}[]}[]} */
		const kinds = [
			{ title: "Timeframes per second", spell: compact, lines: [{ label: "processed", value: (p, i) => rateAt(p, "timeframes", i) }] },
			{ title: "Input per second", spell: roundBytes, lines: [{ label: "payload", value: (p, i) => rateAt(p, "input_bytes", i) }] },
			{ title: "Memory", spell: roundBytes, lines: [{ label: "pool", value: (p, i) => p[i].pool_bytes }, { label: "private", value: (p, i) => p[i].private_bytes }] },
			{ title: "Cores in use", spell: threeDigits, lines: [{ label: "devices", value: (p, i) => rateAt(p, "cpu_seconds", i) }] },
		];
		this.charts = kinds.map(({ title, spell, lines }) => {
			const holder = html("div");
			byId("charts").append(html("div", { class: "card" }, html("h2", {}, title), holder));
			const series = lines.map(({ label }, i) => {
				const stroke = colour(["accent", "good"][i]);
				return { label, stroke, fill: `${stroke}1c`, width: 1.5, points: { show: false } };
			});
			const plot = new uPlot({
				width: 200, height: 120, legend: { live: false }, cursor: { show: false }, series: [{}, ...series],
				scales: { x: { time: false }, y: { range: (_, __, most) => [0, most * 1.1 || 1] } },
				axes: [axis({ size: 24, space: 60, values: (_, ticks) => ticks.map(duration) }), axis({ size: 64, space: 24, values: (_, ticks) => ticks.map((n) => spell(n)) })],
			}, [[]], holder);
			return { holder, plot, lines };
		});
	}

	/** @param {Point[]} points */
	update(points) {
		for (const { holder, plot, lines } of this.charts) {
			if (plot.width !== holder.clientWidth) plot.setSize({ width: holder.clientWidth, height: plot.height });
			plot.setData([points.map((p) => p.seconds), ...lines.map(({ value }) => points.map((_, i) => value(points, i)))]);
		}
	}
}
