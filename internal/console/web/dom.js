// Making elements and spelling numbers. Text only ever becomes text nodes.

/** @typedef {Record<string, string | number>} Attributes */

/**
 * @template {Element} E
 * @param {E} element @param {Attributes} attributes @param {(Node | string)[]} children
 */
function furnish(element, attributes, children = []) {
	for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
	element.append(...children);
	return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes} attributes @param {(Node | string)[]} children
 */
const html = (tag, attributes = {}, ...children) => furnish(document.createElement(tag), attributes, children);

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag @param {Attributes} attributes @param {(Node | string)[]} children
 */
const svg = (tag, attributes = {}, ...children) => furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} name one of the style's variables */
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }).format;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;
const whole = new Intl.NumberFormat("en").format;

/** @param {number} n */
function bytes(n) {
	const power = Math.min(4, Math.floor(Math.log2(Math.max(1, n * 1.024)) / 10));
	return `${threeDigits(n / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} seconds */
function duration(seconds) {
	if (seconds >= 7200) return `${threeDigits(seconds / 3600)} h`;
	if (seconds >= 300) return `${threeDigits(seconds / 60)} min`;
	return seconds >= 1 || seconds === 0 ? `${threeDigits(seconds)} s` : `${threeDigits(seconds * 1000)} ms`;
}

/** @param {number} share */
const percent = (share) => `${Math.round(100 * share)} %`;

/** @param {string} text @param {number} length */
const shortened = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);

/** The part of its time that a process works: lately or, in a report, over all. @param {Process} process @param {Status} status */
const loadOf = (process, status) => (snapshot ? process.work_seconds / status.seconds : process.load);

/** @param {Process} process */
const skipsOf = (process) => Object.values(process.skipped ?? {}).reduce((sum, n) => sum + n, process.passed_over);
