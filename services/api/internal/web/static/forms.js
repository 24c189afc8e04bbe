// Buttons and forms that change something. Each acts once, however it is pressed, and shows its result.
import { fill, h, toast } from './dom.js';
import { sentence } from './format.js';
import { field, offering } from './parts.js';
import { lasting } from './storage.js';

// By the second click of a double click, another row's button may be under the pointer.
const isRepeat = (event) => event.detail > 1;

// underWay holds the keys of the actions that have yet to end. It outlasts a redraw of their buttons.
const underWay = new Set();

// action is a button that runs act, and then refresh. With a question, it asks first. The key says what it does to what.
export function action(text, { key, question, act, refresh }) {
  const onclick = async (event) => {
    const button = event.currentTarget;
    if (isRepeat(event) || underWay.has(key) || (question && !confirm(question))) return;
    underWay.add(key);
    button.ariaDisabled = 'true';
    try {
      await act();
    } catch (error) {
      toast(`${text}: ${error.message}`, { lasting: true });
    }
    await refresh();
    underWay.delete(key);
    button.ariaDisabled = null;
  };
  return h('button', { type: 'button', 'data-key': key, 'aria-disabled': underWay.has(key) && 'true', onclick }, text);
}

// The api's names for what a form calls otherwise.
const fieldNames = { expiresAt: 'duration' };

// blame marks the field that the api refused, if the form has it. It returns the error in the form's own words.
export function blame(form, { message, parameter = '' }) {
  const control = form?.elements.namedItem(fieldNames[parameter] ?? parameter.replace('match.', ''));
  if (!control) return sentence(message);
  control.ariaInvalid = 'true';
  return sentence(`${control.labels[0].firstChild.textContent}: ${message.replace(`${parameter}: `, '')}`);
}

// writingForm gives its trimmed values to submit, and keeps them if that fails.
export function writingForm(submit, ...children) {
  const problem = h('p.problem', { role: 'alert' });
  let busy = false;
  const onsubmit = async (event) => {
    event.preventDefault();
    if (busy) return;
    const form = event.currentTarget;
    const button = form.querySelector('.primary');
    busy = true;
    button.ariaDisabled = 'true';
    fill(problem);
    for (const control of form.elements) control.ariaInvalid = null;
    try {
      await submit(valuesOf(form), form);
    } catch (error) {
      fill(problem, blame(form, error));
      form.querySelector('[aria-invalid]')?.focus();
      problem.scrollIntoView({ block: 'nearest' });
    }
    busy = false;
    button.ariaDisabled = null;
  };
  const onclick = (event) => {
    if (isRepeat(event) && event.target.matches('button')) event.preventDefault();
  };
  return h('form.steps', { onsubmit, onclick }, children, problem);
}

export const valuesOf = (form) => Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, value.trim()]));

export const durationField = (value) => field('For',
  offering({ name: 'duration', value, required: true, placeholder: 'such as 90m or 7d' }, ['30m', '1h', '2h', '4h', '8h', '1d', '7d']));

// nameField offers the name that was typed last, since a token may be a whole team's.
export function nameField(name, attributes) {
  const oninput = (event) => lasting.set('name', event.target.value);
  return field('Your name', h('input', { name, value: lasting.get('name') ?? '', autocomplete: 'name', oninput, ...attributes }));
}
