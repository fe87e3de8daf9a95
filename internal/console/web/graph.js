// The workflow's graph: laid out once by dagre, then only restyled.

class GraphView {
	static width = 168;
	static height = 58;

	/** @param {Graph} graph @param {(device: string) => void} select */
	constructor(graph, select) {
		const { width, height } = GraphView;
		this.root = /** @type {SVGSVGElement} */ (document.querySelector("svg#graph"));
		this.view = { x: 0, y: 0, scale: 1 };
		this.moved = false;
		/** @type {Map<string, {group: SVGGElement, figures: SVGTextElement, load: SVGRectElement, x: number, y: number}>} */
		this.boxes = new Map();

		const layout = new dagre.graphlib.Graph().setGraph({ rankdir: "LR", nodesep: 26, ranksep: 38, marginx: 8, marginy: 8 });
		graph.devices.forEach((_, i) => layout.setNode(`n${i}`, { width, height }));
		for (const edge of graph.edges) layout.setEdge(`n${edge.from}`, `n${edge.to}`, {});
		dagre.layout(layout);
		this.size = { width: layout.graph().width ?? 1, height: layout.graph().height ?? 1 };

		this.world = svg("g");
		for (const edge of graph.edges) {
			/** @type {{x: number, y: number}[]} */
			const [from, ...rest] = layout.edge(`n${edge.from}`, `n${edge.to}`).points;
			const bends = rest.map((p, i) => {
				const next = rest[i + 1];
				return next ? `Q${p.x},${p.y} ${(p.x + next.x) / 2},${(p.y + next.y) / 2}` : `L${p.x},${p.y}`;
			});
			const kind = graph.devices[edge.to].expendable ? "edge expendable" : "edge";
			this.world.append(svg("path", { class: kind, d: `M${from.x},${from.y}${bends.join("")}`, "marker-end": "url(#arrow)" }, svg("title", {}, edge.descriptors.join("\n"))));
		}
		graph.devices.forEach((device, i) => {
			const { x, y } = layout.node(`n${i}`);
			const figures = svg("text", { class: "dim", x: 10, y: 39 });
			const load = svg("rect", { class: "load", x: 10, y: 46, height: 4, rx: 2 });
			const replicas = device.replicas > 1 ? ` ×${device.replicas}` : "";
			const group = svg("g", { class: "device", "data-name": device.name, transform: `translate(${x - width / 2},${y - height / 2})` },
				svg("title", {}, `${device.name} (${device.type})`), svg("rect", { class: "box", width, height, rx: 8 }),
				svg("text", { x: 10, y: 21 }, shortened(device.name, 21 - replicas.length) + replicas), figures, load);
			group.classList.toggle("expendable", device.expendable);
			group.addEventListener("click", () => select(device.name));
			this.world.append(group);
			this.boxes.set(device.name, { group, figures, load, x, y });
		});
		const arrow = svg("marker", { id: "arrow", viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 5, markerHeight: 5, orient: "auto" }, svg("path", { class: "arrow", d: "M0,0 8,4 0,8z" }));
		this.root.append(arrow, this.world);
		this.listen();
	}

	listen() {
		this.root.addEventListener("pointermove", (event) => {
			if (event.buttons === 1) this.show(this.view.x + event.movementX, this.view.y + event.movementY, this.view.scale, true);
		});
		this.root.addEventListener("wheel", (event) => {
			if (!event.ctrlKey) return;
			event.preventDefault();
			const { left, top } = this.root.getBoundingClientRect();
			const [x, y, factor] = [event.clientX - left, event.clientY - top, Math.exp(-event.deltaY / 400)];
			this.show(x + (this.view.x - x) * factor, y + (this.view.y - y) * factor, this.view.scale * factor, true);
		});
		byId("fit").addEventListener("click", () => this.centre(this.size.width / 2, this.size.height / 2, this.fitting(), true));
	}

	/** @param {number} x @param {number} y @param {number} scale @param {boolean} byUser */
	show(x, y, scale, byUser) {
		this.view = { x, y, scale };
		this.moved = byUser;
		this.world.setAttribute("transform", `translate(${x},${y}) scale(${scale})`);
	}

	/** @param {number} x @param {number} y @param {number} scale @param {boolean} byUser */
	centre(x, y, scale, byUser) {
		this.show(this.root.clientWidth / 2 - x * scale, this.root.clientHeight / 2 - y * scale, scale, byUser);
	}

	fitting() {
		return Math.min(1.15, this.root.clientWidth / this.size.width, this.root.clientHeight / this.size.height);
	}

	/** @param {Status} status @param {string} selected */
	update(status, selected) {
		for (const [name, replicas] of Map.groupBy(status.processes, (process) => process.device)) {
			const box = this.boxes.get(name);
			if (!box) continue;
			const load = replicas.reduce((sum, process) => sum + loadOf(process, status), 0) / replicas.length;
			const { processed, queued } = replicas[0];
			box.figures.textContent = `${percent(load)} · ${compact(processed)} done${queued ? ` · ${queued} wait` : ""}`;
			box.load.setAttribute("width", String(Math.min(1, load) * (GraphView.width - 20)));
			box.group.classList.toggle("bottleneck", name === status.bottleneck);
			box.group.classList.toggle("selected", name === selected);
			box.group.classList.toggle("down", replicas.some((process) => process.state === "ERROR") || status.state === "ERROR" && name === status.bottleneck);
		}
		if (this.moved) return;
		// A graph that would be too small to read is shown around the device that matters.
		const focus = this.fitting() < 0.45 && (this.boxes.get(selected) ?? this.boxes.values().next().value);
		if (focus) this.centre(focus.x, focus.y, 0.85, false);
		else this.centre(this.size.width / 2, this.size.height / 2, this.fitting(), false);
	}
}
