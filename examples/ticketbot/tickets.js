// A stand-in for your ticket system: one JSON file for each ticket, found by its incident's id.
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

export class Tickets {
  #dir;

  constructor(dir) {
    mkdirSync(dir, { recursive: true });
    this.#dir = dir;
  }

  find(incidentID) {
    const path = this.#path(incidentID);
    return existsSync(path) ? JSON.parse(readFileSync(path, 'utf8')) : null;
  }

  // An incident that has already ended gets a ticket that is closed.
  open(incident) {
    const title = [incident.cluster, incident.namespace, incident.workload.name].filter(Boolean).join('/');
    this.#save({ title, comments: [] }, incident, 'opened');
  }

  update(ticket, incident) {
    this.#save(ticket, incident, 'updated');
  }

  close(ticket, incident) {
    this.#save(ticket, incident, 'closed');
  }

  #path(incidentID) {
    return join(this.#dir, `${encodeURIComponent(incidentID)}.json`);
  }

  // The text comes from pods: escape it for whatever markup your ticket system reads.
  #save(ticket, incident, action) {
    const { id, version, severity, state } = incident;
    const text = incident.resolution ?? incident.diagnosis?.summary ?? incident.summary;
    const comments = [...ticket.comments, { action, version, text }];
    const path = this.#path(id);
    // The version is stored with the change, in one step, so that a repeated event is always recognised.
    writeFileSync(`${path}.new`, JSON.stringify({ ...ticket, version, severity, closed: state === 'resolved', comments }, null, 2));
    renameSync(`${path}.new`, path);
    console.log(JSON.stringify({ action, ticket: ticket.title, incident: id, text }));
  }
}
