// Acknowledging and snoozing, for incidents and outages alike.
import { call, callerName } from './api.js';
import { h, toast } from './dom.js';
import { clock, sentence, when, who } from './format.js';
import { action, durationField, nameField, writingForm } from './forms.js';
import { ackWord, field } from './parts.js';

const kinds = {
  Acknowledge: { done: 'Acknowledged', effect: 'Reminders and updates stop until it ends or gets worse.' },
  Snooze: { done: 'Snoozed', effect: 'Reminders and updates stop for that long, unless it gets worse.', duration: '1h' },
};

// The dialog lies outside the view, which goes on changing behind it.
function ask(verb, path, refresh) {
  const { done, effect, duration } = kinds[verb];
  const submit = async (values) => {
    await call('POST', path, values);
    dialog.close();
    toast(done);
    await refresh();
  };
  const dialog = h('dialog', { 'aria-label': verb, onclose: () => dialog.remove() }, writingForm(submit,
    h('h2', verb), h('p.muted', effect),
    duration && durationField(duration),
    field('Why (optional)', h('input', { name: 'comment', autocomplete: 'off' })),
    nameField('by', { placeholder: callerName() }),
    h('div.line', h('button.primary', verb), h('button', { type: 'button', onclick: () => dialog.close() }, 'Cancel'))));
  document.body.append(dialog);
  dialog.showModal();
}

// ackControls are the buttons for one of the collection "incidents" or "outages".
export function ackControls(collection, { id, state, ack }, refresh) {
  const path = `${collection}/${encodeURIComponent(id)}/ack`;
  const button = (selector, verb) => h(selector, { type: 'button', 'data-key': verb, onclick: () => ask(verb, path, refresh) }, verb);
  const takeBack = async () => {
    await call('DELETE', path);
    toast('Taken back');
  };
  return state === 'open' && [
    (!ack || ack.until) && button(ack ? 'button' : 'button.primary', 'Acknowledge'),
    button('button', 'Snooze'),
    ack && action('Take back', { key: `take back ${path}`, act: takeBack, refresh }),
  ];
}

const headline = (ack) => sentence(`${ackWord(ack)} by ${who(ack.by, ack.as)}${ack.until ? ` until ${clock(ack.until, false)}` : ''}`);

export const ackNote = ({ ack }) => ack && h('p.note', { 'data-tone': 'info' },
  h('strong', headline(ack)), ' ', ack.comment, h('span.muted', ' · ', when(ack.at)));
