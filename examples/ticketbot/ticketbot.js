// Keeps one ticket for each crashfeed incident: it opens, updates and closes them.
//
//   npm ci && NATS_URL=nats://subscriber:PASSWORD@127.0.0.1:4222 node ticketbot.js
//
// It may start at any time, and be killed at any time. Run one at a time. docs/subscribing.md explains the steps.
import { AckPolicy, DeliverPolicy, JetStreamApiCodes, jetstream, jetstreamManager } from '@nats-io/jetstream';
import { Kvm } from '@nats-io/kv';
import { connect, nanos } from '@nats-io/transport-node';
import { Tickets } from './tickets.js';

const stream = 'EVENTS';
const name = 'ticketbot';
const subjects = ['opened', 'updated', 'resolved'].map((kind) => `crashfeed.events.*.*.${kind}.*`);
// In the consumer's metadata until every incident that was open at its start has a ticket.
const starting = 'crashfeed.starting';

const url = new URL(process.env.NATS_URL ?? 'nats://127.0.0.1:4222');
const login = url.username ? { user: decodeURIComponent(url.username), pass: decodeURIComponent(url.password) } : {};
const connection = await connect({ servers: url.host, ...login, maxReconnectAttempts: -1 });
const js = jetstream(connection);
const manager = await jetstreamManager(connection);
const tickets = new Tickets(process.env.TICKETS_DIR ?? 'tickets');

// Returns null for a message that is no incident's event, and for a deleted key's empty one.
function eventOf(message) {
  try {
    const event = message.json();
    return event.type.startsWith('crashfeed.incident.') && event.data.id && event.data.version ? event : null;
  } catch {
    return null;
  }
}

// Step 1: the durable consumer, which keeps the place from now on.
async function ownConsumer() {
  try {
    return await manager.consumers.info(stream, name);
  } catch (error) {
    if (error.code !== JetStreamApiCodes.ConsumerNotFound) throw error;
  }
  return manager.consumers.add(stream, {
    durable_name: name,
    filter_subjects: subjects,
    deliver_policy: DeliverPolicy.New,
    ack_policy: AckPolicy.Explicit,
    // One at a time keeps the order. The event of a bot that was killed comes again after ack_wait.
    max_ack_pending: 1,
    ack_wait: nanos(5000),
    metadata: { [starting]: 'true' },
  });
}

// Steps 2 and 3: the latest event of each incident that was open at that sequence.
async function openAt(sequence) {
  const open = new Map();
  const bucket = await new Kvm(js).open('INCIDENTS');
  for await (const entry of await bucket.history()) {
    const event = eventOf(entry);
    if (event) open.set(event.data.id, event);
  }

  const reader = await js.consumers.get(stream, { filter_subjects: subjects });
  for (let left = (await reader.info()).num_pending; left > 0; left = (await reader.info()).num_pending) {
    for await (const message of await reader.fetch({ max_messages: Math.min(left, 256), expires: 5000 })) {
      const event = eventOf(message);
      if (!event) continue;
      const { id, state } = event.data;
      if (message.seq <= sequence && state === 'open') open.set(id, event);
      else if (message.seq <= sequence || open.get(id)?.id === event.id) open.delete(id);
    }
  }
  return open.values();
}

function handle({ data: incident }) {
  const ticket = tickets.find(incident.id);
  // An event comes again if the bot died between writing its ticket and acknowledging it.
  if (ticket && ticket.version >= incident.version) return;
  // The first event that the bot gets of an incident need not be its opened.
  if (!ticket) tickets.open(incident);
  else if (incident.state === 'resolved') tickets.close(ticket, incident);
  else tickets.update(ticket, incident);
}

const info = await ownConsumer();
if (info.config.metadata?.[starting]) {
  // Step 4.
  for (const event of await openAt(info.delivered.stream_seq)) handle(event);
  await manager.consumers.update(stream, name, { metadata: {} });
}
console.log('following');

// Step 5. An error ends the process with its event unacknowledged, so run the bot under something that restarts it.
const consumer = await js.consumers.get(stream, name);
for await (const message of await consumer.consume({ max_messages: 1, abort_on_missing_resource: true })) {
  const event = eventOf(message);
  if (event) handle(event);
  await message.ackAck();
}
