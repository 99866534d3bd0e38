// Pages describe what they show as a tree of plain objects, and this module makes the document match it. Only what
// differs is touched, so a refresh keeps the focus, the selection and the scroll position.
//
// It is the only module that writes to the document, and it has no way to parse markup: a string is always a text node.

/**
 * @typedef {object} KnownProps
 * @property {string | number | bigint} [key] Identifies an element among its siblings when their order changes.
 * @property {string | false | null | (string | false | null | undefined)[]} [class]
 * @property {Record<string, string | number>} [style] Set through the CSSOM, since the page's policy forbids the attribute.
 * @property {(element: HTMLElement) => void} [mounted] Called once, when the element has entered the document.
 * @property {(event: MouseEvent) => unknown} [onclick]
 * @property {(event: KeyboardEvent) => unknown} [onkeydown]
 * @property {(event: PointerEvent & {currentTarget: HTMLElement}) => unknown} [onpointermove]
 * @property {(event: Event & {target: HTMLInputElement}) => unknown} [oninput]
 * @property {(event: Event & {target: HTMLInputElement}) => unknown} [onchange]
 * @property {(event: SubmitEvent) => unknown} [onsubmit]
 */
/** @typedef {KnownProps & Record<string, unknown>} Props */
/** @typedef {{tag: string, props: Props, children: Content[]}} Tag */
/** @typedef {Tag | string | number | bigint | false | null | undefined | Content[]} Content */
/** @typedef {{content: Tag | string, node: Element | Text, children: Map<string, Mounted>}} Mounted */

const svgTags = new Set(['svg', 'path', 'circle']);

// Characters that would hide, or reorder the text around them: controls other than white space, and bidirectional overrides.
const deceptive = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

/** Replaces invisible characters with their escapes. @param {string} text */
export function visible(text) {
  return text.replace(deceptive, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

/**
 * Describes an element. The selector is a tag and classes, such as "td.number".
 * @param {string} selector
 * @param {Props | null} [props]
 * @param {...Content} children
 * @returns {Tag}
 */
export function h(selector, props, ...children) {
  const [tag, ...classes] = selector.split('.');
  const names = [...classes, props?.class].flat().filter(Boolean).join(' ');
  return { tag: tag || 'div', props: { ...props, class: names || null }, children };
}

/** @type {{container: Element, view: () => Content, children: Map<string, Mounted>} | undefined} */
let root;
let scheduled = false;
/** @type {(() => void)[]} */
const afterDrawing = [];

/** Shows view in container, now and at each redraw. @param {Element} container @param {() => Content} view */
export function mount(container, view) {
  root = { container, view, children: new Map() };
  redraw();
}

/** Brings the document up to date, once, before the browser next paints. It is called after every event handler of a view. */
export function redraw() {
  if (scheduled) return;
  scheduled = true;
  queueMicrotask(() => {
    scheduled = false;
    if (!root) return;
    const focused = document.activeElement;
    root.children = patchChildren(root.container, root.children, [root.view()]);
    // Moving an element, as when a sorted row changes place, takes the focus from it.
    if (focused instanceof HTMLElement && focused.isConnected && document.activeElement === document.body) {
      focused.focus({ preventScroll: true });
    }
    for (const callback of afterDrawing.splice(0)) callback();
  });
}

/** Calls back once the document shows the current state. @param {() => void} callback */
export function afterRedraw(callback) {
  afterDrawing.push(callback);
  redraw();
}

/**
 * Identifies each child by its key, or else by its index. Empty children keep their index, so that a conditional child
 * does not shift its siblings when it appears or disappears.
 * @param {Content[]} contents @param {string} prefix @param {Map<string, Tag | string>} named
 */
function flatten(contents, prefix, named) {
  contents.forEach((content, index) => {
    if (content === null || content === undefined || content === false || content === '') return;
    if (Array.isArray(content)) flatten(content, `${prefix}${index}.`, named);
    else if (typeof content !== 'object') named.set(`${prefix}${index}`, String(content));
    else {
      const key = `${prefix}:${content.tag}:${content.props.key}`;
      named.set(content.props.key === undefined || named.has(key) ? `${prefix}${index}${content.tag}` : key, content);
    }
  });
  return named;
}

/** @param {Element} parent @param {Map<string, Mounted>} before @param {Content[]} contents */
function patchChildren(parent, before, contents) {
  const wanted = flatten(contents, '', new Map());
  for (const [name, old] of before) if (!wanted.has(name)) old.node.remove();

  /** @type {Map<string, Mounted>} */
  const after = new Map();
  let next = parent.firstChild;
  for (const [name, content] of wanted) {
    const child = before.get(name) ?? create(content);
    update(child, content);
    if (child.node === next) next = next.nextSibling;
    else parent.insertBefore(child.node, next);
    after.set(name, child);
  }
  return after;
}

/** @param {Tag | string} content @returns {Mounted} */
function create(content) {
  if (typeof content === 'string') return { content: '', node: document.createTextNode(''), children: new Map() };
  const { tag, props } = content;
  const node = svgTags.has(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  if (node instanceof HTMLElement && props.mounted) afterDrawing.push(props.mounted.bind(null, node));
  return { content: { tag, props: {}, children: [] }, node, children: new Map() };
}

/** @param {Mounted} mounted @param {Tag | string} content */
function update(mounted, content) {
  const { node, content: old } = mounted;
  // A page can cache a large subtree and return the same object, which is then not compared.
  if (old === content) return;
  mounted.content = content;
  if (typeof content === 'string' || typeof old === 'string' || node instanceof Text) {
    node.nodeValue = visible(String(content));
    return;
  }
  mounted.children = patchChildren(node, mounted.children, content.children);
  for (const name in old.props) if (!(name in content.props)) setProp(mounted, node, name, undefined, old.props[name]);
  for (const name in content.props) setProp(mounted, node, name, content.props[name], old.props[name]);
}

/** @param {Mounted} mounted @param {Element} element @param {string} name @param {unknown} value @param {unknown} old */
function setProp(mounted, element, name, value, old) {
  if (name === 'value' || name === 'checked') {
    // The user changes these too, so compare with the element and not with the previous props.
    if (value !== undefined && Reflect.get(element, name) !== value) Reflect.set(element, name, value);
    if (element instanceof HTMLOptionElement) element.setAttribute('value', String(value));
  } else if (value === old || name === 'key' || name === 'mounted') {
    return;
  } else if (name.startsWith('on')) {
    if (!old || !value) Reflect.set(element, name, value ? (/** @type {Event} */ event) => handle(mounted, name, event) : null);
  } else if (name === 'style' && element instanceof HTMLElement) {
    for (const property of Object.keys(old ?? {})) element.style.removeProperty(property);
    for (const [property, setting] of Object.entries(value ?? {})) element.style.setProperty(property, String(setting));
  } else if (value === null || value === undefined || (value === false && !name.startsWith('aria-'))) {
    element.removeAttribute(name);
  } else {
    element.setAttribute(name, value === true && !name.startsWith('aria-') ? '' : visible(String(value)));
  }
}

/** @param {Mounted} mounted @param {string} name @param {Event} event */
function handle(mounted, name, event) {
  const handler = /** @type {(event: Event) => unknown} */ (/** @type {Tag} */ (mounted.content).props[name]);
  const result = handler(event);
  redraw();
  if (result instanceof Promise) void result.finally(redraw);
}
