// The pictures that modules make of sampled outputs: quality control and event displays.

/** From blue to yellow, on a logarithmic scale without the outliers. @param {number[]} values */
function shading(values) {
	const positive = Float64Array.from(values.filter((value) => value > 0)).sort();
	const outliers = Math.floor(positive.length / 50);
	const [least, most] = [positive[outliers], positive[positive.length - 1 - outliers]];
	const shade = (/** @type {number} */ value) => {
		const part = Math.min(1, Math.max(0, Math.log(value / least) / (Math.log(most / least) || 1)));
		return value > 0 ? `hsl(${225 - 175 * part} 70% ${52 + 10 * part}%)` : "transparent";
	};
	return { shade, legend: positive.length ? `${compact(least)} (blue) to ${compact(most)} (yellow)` : "none" };
}

/** @param {import("uplot")} chart @param {Plot} plot @param {(value: number) => string} shade */
function paintMarks(chart, plot, shade) {
	const { ctx, bbox } = chart;
	const x = (/** @type {number} */ value) => chart.valToPos(value, "x", true);
	const y = (/** @type {number} */ value) => chart.valToPos(value, "y", true);
	ctx.save();
	ctx.beginPath();
	ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
	ctx.clip();
	plot.z.forEach((z, i) => {
		ctx.fillStyle = ctx.strokeStyle = shade(z);
		ctx.beginPath();
		if (plot.marks === "paths") {
			for (let j = plot.ends[i - 1] ?? 0; j < plot.ends[i]; j++) ctx.lineTo(x(plot.x[j]), y(plot.y[j]));
			ctx.lineWidth = devicePixelRatio;
			ctx.globalAlpha = 0.8;
			ctx.stroke();
			return;
		}
		const [cx, cy] = [x(plot.x[i]), y(plot.y[i])];
		const [rx, ry] = [x(plot.x[i] + plot.dx[i]) - cx, cy - y(plot.y[i] + plot.dy[i])];
		if (plot.marks === "cells") ctx.rect(cx - rx, cy - ry, 2 * rx + 0.5, 2 * ry + 0.5);
		else ctx.ellipse(cx, cy, Math.max(2.5, rx), Math.max(2.5, ry), 0, 0, 2 * Math.PI);
		ctx.fill();
	});
	ctx.restore();
}

/** @param {number[]} values @param {number[] | null} halves */
function spread(values, halves) {
	const least = values.reduce((most, value, i) => Math.min(most, value - (halves?.[i] ?? 0)), Infinity);
	const most = values.reduce((most, value, i) => Math.max(most, value + (halves?.[i] ?? 0)), -Infinity);
	return least < most ? [least - (most - least) / 100, most + (most - least) / 100] : [0, 1];
}

/** @param {Plot} plot @param {HTMLElement} holder */
function drawPlot(plot, holder) {
	for (const key of /** @type {const} */ (["x", "y", "z"])) plot[key] ??= [];
	const height = plot.extent ? 420 : 280;
	const values = (/** @type {import("uplot")} */ _, /** @type {number[]} */ ticks) => ticks.map((tick) => (tick == null ? "" : Math.abs(tick) < 1e5 ? whole(tick) : compact(tick)));
	const common = { width: holder.clientWidth, height, legend: { show: false }, axes: [axis({ label: plot.x_label, size: 26, values }), axis({ label: plot.y_label, size: 56, values })] };
	if (plot.marks === "bars") {
		const series = { stroke: colour("accent"), fill: `${colour("accent")}30`, points: { show: false }, paths: uPlot.paths.stepped?.({ align: 1 }) };
		common.axes[1] = { ...common.axes[1], grid: { show: false } };
		return new uPlot({ ...common, title: plot.title, series: [{}, series], scales: { x: { time: false }, y: { distr: 3 } } }, [plot.x, plot.y.map((n) => n || null)], holder);
	}
	const { shade, legend } = shading(plot.z);
	let [xs, ys] = [spread(plot.x, plot.dx), spread(plot.y, plot.dy)];
	if (plot.extent) {
		const [left, right, bottom, top] = plot.extent;
		const [across, up] = [holder.clientWidth - 97, height - 59]; // without the axes
		const unit = Math.max((right - left) / across, (top - bottom) / up) / 2;
		xs = [(left + right) / 2 - unit * across, (left + right) / 2 + unit * across];
		ys = [(bottom + top) / 2 - unit * up, (bottom + top) / 2 + unit * up];
	}
	// The one series is invisible, and only gives the axes their ranges.
	return new uPlot({
		...common, title: `${plot.title} · ${plot.z_label}: ${legend}`, cursor: { points: { show: false } },
		series: [{}, { paths: () => null, points: { show: false } }], scales: { x: { time: false }, y: { range: () => [ys[0], ys[1]] } },
		hooks: { draw: [(chart) => paintMarks(chart, plot, shade)] },
	}, [xs, ys], holder);
}

class ViewCard {
	/** @param {string} title */
	constructor(title) {
		this.title = title;
		this.serial = -1;
		this.caption = html("span", { class: "dim" });
		this.menu = html("select", { "aria-label": `What ${title} shows` });
		this.holder = html("div", { class: "plots" });
		/** @type {import("uplot")[]} */
		this.charts = [];
		this.menu.addEventListener("change", () => this.draw());
		byId("views").append(html("section", { class: "card" }, html("h2", {}, title, this.caption, this.menu), this.holder));
	}

	/** @param {Drawing} drawing */
	async update({ serial, caption, choices }) {
		if (serial === this.serial || document.activeElement === this.menu && this.menu.matches(":hover")) return;
		this.serial = serial;
		this.caption.textContent = caption;
		const chosen = this.menu.value;
		this.menu.replaceChildren(...choices.map((choice) => new Option(choice, choice, false, choice === chosen)));
		this.menu.hidden = choices.length < 2;
		if (choices.length) await this.draw();
	}

	async draw() {
		const plots = await ask("plots", { view: this.title, choice: this.menu.value });
		const holders = plots.map(() => html("div"));
		for (const chart of this.charts) chart.destroy();
		this.holder.replaceChildren(...holders);
		this.charts = plots.map((plot, i) => drawPlot(plot, holders[i]));
	}
}
