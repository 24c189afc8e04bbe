openapi: 3.1.0
info:
  title: crashfeed
  version: v1
  description: |
    Incidents, crashes, pods, silences and the health of the pipeline. Fields are only ever added.
    An unknown, repeated or malformed parameter is a 400 that names it; an empty one counts as absent.
    Text that comes from pods is never safe as markup.
  license: {name: Apache-2.0, identifier: Apache-2.0}
servers: [{url: /api/v1}]
security: [{token: []}, {session: []}, {}]

paths:
  /incidents:
    get:
      operationId: listIncidents
      summary: Incidents, newest first. With since or until, those that were open at any time in the period.
      parameters:
        - $ref: '#/components/parameters/cluster'
        - $ref: '#/components/parameters/namespace'
        - $ref: '#/components/parameters/workload'
        - $ref: '#/components/parameters/labelSelector'
        - $ref: '#/components/parameters/cause'
        - $ref: '#/components/parameters/reason'
        - $ref: '#/components/parameters/severity'
        - $ref: '#/components/parameters/state'
        - $ref: '#/components/parameters/fingerprint'
        - $ref: '#/components/parameters/since'
        - $ref: '#/components/parameters/until'
        - {name: outage, in: query, description: 'The id of any member of an outage, for all its members; or none, for the incidents that stand alone.', schema: {type: string}}
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/continue'
      responses:
        '200': {description: A page., content: {application/json: {schema: {$ref: '#/components/schemas/IncidentList'}}}}
        default: {$ref: '#/components/responses/Error'}
  /incidents/{id}:
    get:
      operationId: getIncident
      summary: One incident with its timeline and deliveries.
      parameters: [{$ref: '#/components/parameters/id'}, {$ref: '#/components/parameters/labelSelector'}]
      responses:
        '200': {description: The incident., content: {application/json: {schema: {$ref: '#/components/schemas/IncidentDetail'}}}}
        default: {$ref: '#/components/responses/Error'}
  /incidents/{id}/ack:
    post:
      operationId: ackIncident
      summary: Acknowledge or snooze an incident. Needs write access.
      description: It replaces any ack that is there. An incident that has ended is refused with 409.
      parameters: [{$ref: '#/components/parameters/id'}]
      requestBody: {required: false, content: {application/json: {schema: {$ref: '#/components/schemas/AckRequest'}}}}
      responses:
        '200': {description: The ack., content: {application/json: {schema: {$ref: '#/components/schemas/Ack'}}}}
        default: {$ref: '#/components/responses/Error'}
    delete:
      operationId: unackIncident
      summary: Remove an incident's ack. Needs write access.
      parameters: [{$ref: '#/components/parameters/id'}]
      responses:
        '204': {description: 'It is removed, or there was none.'}
        default: {$ref: '#/components/responses/Error'}
  /outages:
    get:
      operationId: listOutages
      summary: Outages, newest first. The filters select those of which any member matches; state is the outage's own.
      description: Incidents that labelSelector hides are left out before grouping.
      parameters:
        - $ref: '#/components/parameters/cluster'
        - $ref: '#/components/parameters/namespace'
        - $ref: '#/components/parameters/workload'
        - $ref: '#/components/parameters/labelSelector'
        - $ref: '#/components/parameters/cause'
        - $ref: '#/components/parameters/reason'
        - $ref: '#/components/parameters/severity'
        - $ref: '#/components/parameters/state'
        - $ref: '#/components/parameters/fingerprint'
        - $ref: '#/components/parameters/since'
        - $ref: '#/components/parameters/until'
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/continue'
      responses:
        '200': {description: A page., content: {application/json: {schema: {$ref: '#/components/schemas/OutageList'}}}}
        default: {$ref: '#/components/responses/Error'}
  /outages/{id}:
    get:
      operationId: getOutage
      summary: One outage, by the id of any of its members.
      parameters: [{$ref: '#/components/parameters/id'}, {$ref: '#/components/parameters/labelSelector'}]
      responses:
        '200': {description: The outage., content: {application/json: {schema: {$ref: '#/components/schemas/Outage'}}}}
        default: {$ref: '#/components/responses/Error'}
  /outages/{id}/ack:
    post:
      operationId: ackOutage
      summary: Acknowledge or snooze the members of an outage that the caller may change, and later ones. Any member's id will do.
      description: It replaces any ack that is there. An outage that has ended is refused with 409.
      parameters: [{$ref: '#/components/parameters/id'}]
      requestBody: {required: false, content: {application/json: {schema: {$ref: '#/components/schemas/AckRequest'}}}}
      responses:
        '200': {description: The ack., content: {application/json: {schema: {$ref: '#/components/schemas/Ack'}}}}
        default: {$ref: '#/components/responses/Error'}
    delete:
      operationId: unackOutage
      summary: Remove the acks of the members of an outage that the caller may change.
      parameters: [{$ref: '#/components/parameters/id'}]
      responses:
        '204': {description: 'It is removed, or there was none.'}
        default: {$ref: '#/components/responses/Error'}
  /crashes:
    get:
      operationId: listCrashes
      summary: Crashes, the last published first. A crash has the state, fingerprint and reason of its incident.
      parameters:
        - $ref: '#/components/parameters/cluster'
        - $ref: '#/components/parameters/namespace'
        - $ref: '#/components/parameters/workload'
        - $ref: '#/components/parameters/labelSelector'
        - $ref: '#/components/parameters/cause'
        - $ref: '#/components/parameters/reason'
        - $ref: '#/components/parameters/severity'
        - $ref: '#/components/parameters/state'
        - $ref: '#/components/parameters/fingerprint'
        - $ref: '#/components/parameters/since'
        - $ref: '#/components/parameters/until'
        - {name: incident, in: query, description: An incident's id., schema: {type: string}}
        - {name: pod, in: query, description: A pod's name., schema: {type: string}}
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/continue'
      responses:
        '200': {description: A page., content: {application/json: {schema: {$ref: '#/components/schemas/CrashList'}}}}
        default: {$ref: '#/components/responses/Error'}
  /stats:
    get:
      operationId: getStats
      summary: Crashes over time, and the ten workloads with the most.
      description: The period is a day unless since is given. It ends now unless until is given, and the buckets divide it evenly.
      parameters:
        - $ref: '#/components/parameters/cluster'
        - $ref: '#/components/parameters/namespace'
        - $ref: '#/components/parameters/workload'
        - $ref: '#/components/parameters/labelSelector'
        - $ref: '#/components/parameters/cause'
        - $ref: '#/components/parameters/reason'
        - $ref: '#/components/parameters/severity'
        - $ref: '#/components/parameters/since'
        - $ref: '#/components/parameters/until'
        - {name: buckets, in: query, schema: {type: integer, minimum: 1, maximum: 500, default: 48}}
      responses:
        '200': {description: The counts., content: {application/json: {schema: {$ref: '#/components/schemas/Stats'}}}}
        default: {$ref: '#/components/responses/Error'}
  /report:
    get:
      operationId: getReport
      summary: Counts and times of the incidents that opened in a period, from summaries that outlast their events.
      description: The period is 30 days unless since is given.
      parameters:
        - $ref: '#/components/parameters/cluster'
        - $ref: '#/components/parameters/namespace'
        - $ref: '#/components/parameters/workload'
        - {name: labelSelector, in: query, description: A Kubernetes label selector. It can name only the label team., schema: {type: string}}
        - $ref: '#/components/parameters/since'
        - $ref: '#/components/parameters/until'
        - {name: by, in: query, schema: {type: string, enum: [team, namespace, workload, cause, reason], default: namespace}}
        - {name: limit, in: query, description: The most groups to return., schema: {type: integer, minimum: 1, maximum: 10000, default: 1000}}
        - {name: format, in: query, description: CSV has only the groups., schema: {type: string, enum: [json, markdown, csv], default: json}}
      responses:
        '200':
          description: The report.
          content:
            application/json: {schema: {$ref: '#/components/schemas/Report'}}
            text/markdown; charset=utf-8: {schema: {type: string}}
            text/csv; charset=utf-8: {schema: {type: string}}
        default: {$ref: '#/components/responses/Error'}
  /stream:
    get:
      operationId: streamEvents
      summary: Events as they are published, as Server-Sent Events.
      description: Starts after Last-Event-ID, else at since or with what is open, else now. Each data line is one CloudEvent; a message without data only moves the id on. It is never a 503, but waits while NATS is away.
      parameters:
        - $ref: '#/components/parameters/cluster'
        - $ref: '#/components/parameters/namespace'
        - $ref: '#/components/parameters/workload'
        - $ref: '#/components/parameters/labelSelector'
        - $ref: '#/components/parameters/cause'
        - $ref: '#/components/parameters/reason'
        - $ref: '#/components/parameters/severity'
        - $ref: '#/components/parameters/since'
        - {name: kind, in: query, explode: false, schema: {type: array, items: {type: string, enum: [crash, opened, updated, resolved]}}}
        - {name: start, in: query, description: 'With open, the latest event of each open incident comes first. Not with since.', schema: {type: string, const: open}}
        - {name: sessionKey, in: query, description: 'The key of a session that has one, since an EventSource cannot send the header.', schema: {type: string}}
        - {name: Last-Event-ID, in: header, description: 'The last id received, from any replica.', schema: {type: string}}
      responses:
        '200': {description: The stream., content: {text/event-stream: {schema: {type: string}}}}
        default: {$ref: '#/components/responses/Error'}
  /pods:
    get:
      operationId: listPods
      summary: The pod inventory.
      parameters:
        - $ref: '#/components/parameters/cluster'
        - $ref: '#/components/parameters/namespace'
        - $ref: '#/components/parameters/workload'
        - $ref: '#/components/parameters/labelSelector'
        - {name: node, in: query, schema: {type: string}}
        - {name: status, in: query, description: 'As kubectl shows it, such as CrashLoopBackOff.', schema: {type: string}}
        - {name: name, in: query, description: 'A name, or the start of one followed by *.', schema: {type: string}}
        - {name: sort, in: query, schema: {type: string, enum: [created, -created, name, -name, restarts, -restarts], default: -created}}
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/continue'
      responses:
        '200': {description: A page., content: {application/json: {schema: {$ref: '#/components/schemas/PodList'}}}}
        default: {$ref: '#/components/responses/Error'}
  /claims:
    get:
      operationId: listClaims
      summary: PersistentVolumeClaims in use, and the pods that use each.
      parameters:
        - $ref: '#/components/parameters/cluster'
        - $ref: '#/components/parameters/namespace'
        - {name: name, in: query, description: A claim's name., schema: {type: string}}
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/continue'
      responses:
        '200': {description: A page., content: {application/json: {schema: {$ref: '#/components/schemas/ClaimList'}}}}
        default: {$ref: '#/components/responses/Error'}
  /why:
    get:
      operationId: why
      summary: Why was I told, or not told, about this pod, workload or node?
      parameters:
        - $ref: '#/components/parameters/cluster'
        - {name: namespace, in: query, schema: {type: string}}
        - {name: name, in: query, required: true, description: 'A workload selector with no glob. Its name may also be that of a pod.', schema: {type: string}}
      responses:
        '200': {description: 'The answer, even when nothing is known.', content: {application/json: {schema: {$ref: '#/components/schemas/Why'}}}}
        default: {$ref: '#/components/responses/Error'}
  /status:
    get:
      operationId: getStatus
      summary: The health of the pipeline.
      responses:
        '200': {description: 'The status, however bad.', content: {application/json: {schema: {$ref: '#/components/schemas/Status'}}}}
        default: {$ref: '#/components/responses/Error'}
  /silences:
    get:
      operationId: listSilences
      summary: Silences, newest first.
      parameters:
        - {name: state, in: query, schema: {type: string, enum: [active, expired, all], default: active}}
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/continue'
      responses:
        '200': {description: A page., content: {application/json: {schema: {$ref: '#/components/schemas/SilenceList'}}}}
        default: {$ref: '#/components/responses/Error'}
    post:
      operationId: addSilence
      summary: Add a silence that starts now. Needs the write token.
      requestBody: {required: true, content: {application/json: {schema: {$ref: '#/components/schemas/SilenceRequest'}}}}
      responses:
        '201': {description: The silence., content: {application/json: {schema: {$ref: '#/components/schemas/Silence'}}}}
        default: {$ref: '#/components/responses/Error'}
  /silences/{id}:
    delete:
      operationId: expireSilence
      summary: End a silence now. Needs the write token.
      parameters: [{$ref: '#/components/parameters/id'}]
      responses:
        '204': {description: It has ended.}
        default: {$ref: '#/components/responses/Error'}
  /dead-letters:
    get:
      operationId: listDeadLetters
      summary: Notifications that could not be delivered, newest first.
      parameters:
        - {name: sink, in: query, schema: {type: string}}
        - $ref: '#/components/parameters/limit'
        - $ref: '#/components/parameters/continue'
      responses:
        '200': {description: A page., content: {application/json: {schema: {$ref: '#/components/schemas/DeadLetterList'}}}}
        default: {$ref: '#/components/responses/Error'}
  /dead-letters/{id}:
    delete:
      operationId: dropDeadLetter
      summary: Drop a dead letter. Needs the write token.
      parameters: [{$ref: '#/components/parameters/id'}]
      responses:
        '204': {description: 'It is gone, and will never be sent.'}
        default: {$ref: '#/components/responses/Error'}
  /dead-letters/{id}/resend:
    post:
      operationId: resendDeadLetter
      summary: Have the emitter try the dead letters of this incident at this sink again, in order. Needs the write token.
      parameters: [{$ref: '#/components/parameters/id'}]
      responses:
        '202': {description: What became of it within 5 seconds., content: {application/json: {schema: {$ref: '#/components/schemas/ResendResult'}}}}
        default: {$ref: '#/components/responses/Error'}
  /session:
    get:
      operationId: getSession
      summary: What the caller may do.
      responses:
        '200': {description: The session., content: {application/json: {schema: {$ref: '#/components/schemas/Session'}}}}
        default: {$ref: '#/components/responses/Error'}
    post:
      operationId: signIn
      summary: Trade a token for a cookie that lasts 12 hours, as the web page does.
      description: With a key, the cookie counts only beside the header Crashfeed-Session-Key with that value.
      requestBody: {required: true, content: {application/json: {schema: {type: object, required: [token], properties: {token: {type: string}, key: {type: string}}}}}}
      responses:
        '200': {description: The session., content: {application/json: {schema: {$ref: '#/components/schemas/Session'}}}}
        default: {$ref: '#/components/responses/Error'}
    delete:
      operationId: signOut
      summary: End the session on every replica, and remove the cookie.
      responses:
        '204': {description: It has ended.}
        default: {$ref: '#/components/responses/Error'}
  /instance:
    get:
      operationId: getInstance
      summary: Whether the data is a demo's. It needs no token.
      responses:
        '200': {description: The instance., content: {application/json: {schema: {$ref: '#/components/schemas/Instance'}}}}
        default: {$ref: '#/components/responses/Error'}
  /openapi.yaml:
    get:
      operationId: getOpenAPI
      summary: This file.
      responses:
        '200': {description: This file., content: {application/yaml: {schema: {type: string}}}}
        default: {$ref: '#/components/responses/Error'}

components:
  securitySchemes:
    token: {type: http, scheme: bearer}
    session: {type: apiKey, in: cookie, name: crashfeed_session, description: 'The name ends in _PORT if the address has a port.'}
  responses:
    Error:
      description: |
        400 a bad parameter; 401 no valid token; 403 a change that no grant of the caller allows, an unlisted host or a cross-site write; 404, also for what is outside the caller's grants; 405;
        409 a dead letter whose sink is gone, or that is too late to drop; 413 a body over 64 KiB; 415 a body that is not JSON; 503 NATS or the store is away.
      content: {application/json: {schema: {$ref: '#/components/schemas/Error'}}}
  parameters:
    id: {name: id, in: path, required: true, schema: {type: string}}
    cluster: {name: cluster, in: query, schema: {type: string}}
    namespace: {name: namespace, in: query, description: 'One name, or up to 64 with commas between them.', schema: {type: string}}
    workload: {name: workload, in: query, description: 'A workload selector: NAME, NAMESPACE/NAME, KIND/NAME or NAMESPACE/KIND/NAME. Except for pods, each part may be a glob.', schema: {type: string}}
    labelSelector: {name: labelSelector, in: query, description: A Kubernetes label selector. Events carry only the allow-listed labels. Of an incident it leaves only what came from the pods that it selects., schema: {type: string}}
    cause: {name: cause, in: query, description: An incident matches any cause that it has had., schema: {type: string}}
    reason: {name: reason, in: query, description: 'That of the diagnosis, such as DependencyDown. An unknown one is refused, with a list of those that are known.', schema: {type: string}}
    severity: {name: severity, in: query, description: The least severity., schema: {$ref: '#/components/schemas/Severity'}}
    state: {name: state, in: query, schema: {type: string, enum: [open, resolved]}}
    fingerprint: {name: fingerprint, in: query, schema: {type: string}}
    since: {name: since, in: query, description: 'An RFC 3339 time, or an age such as 90m or 7d.', schema: {type: string}}
    until: {name: until, in: query, description: 'An RFC 3339 time, or an age such as 90m or 7d.', schema: {type: string}}
    limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
    continue: {name: continue, in: query, description: From the previous page. Empty asks for the first., schema: {type: string}}
  schemas:
    Severity: {type: string, enum: [info, warning, critical]}
    Health: {type: string, enum: [ok, behind, blind]}
    Error:
      description: Parameter names the query parameter, header or body field at fault.
      type: object
      required: [status, error]
      properties:
        status: {type: integer}
        error: {type: string}
        parameter: {type: string}
    Page:
      description: Total counts the matches on all pages. Continue is empty on the last.
      type: object
      required: [total, continue]
      properties:
        total: {type: integer}
        continue: {type: string}
    IncidentList:
      allOf: [{$ref: '#/components/schemas/Page'}]
      type: object
      required: [items]
      properties:
        items: {type: array, items: {$ref: '#/components/schemas/ListedIncident'}}
    OutageList:
      allOf: [{$ref: '#/components/schemas/Page'}]
      type: object
      required: [items]
      properties:
        items: {type: array, items: {$ref: '#/components/schemas/Outage'}}
    CrashList:
      allOf: [{$ref: '#/components/schemas/Page'}]
      type: object
      required: [items]
      properties:
        items: {type: array, items: {$ref: '#/components/schemas/Crash'}}
    PodList:
      allOf: [{$ref: '#/components/schemas/Page'}]
      type: object
      required: [items]
      properties:
        items: {type: array, items: {$ref: '#/components/schemas/Pod'}}
    ClaimList:
      allOf: [{$ref: '#/components/schemas/Page'}]
      type: object
      required: [items]
      properties:
        items: {type: array, items: {$ref: '#/components/schemas/Claim'}}
    SilenceList:
      allOf: [{$ref: '#/components/schemas/Page'}]
      type: object
      required: [items]
      properties:
        items: {type: array, items: {$ref: '#/components/schemas/Silence'}}
    DeadLetterList:
      allOf: [{$ref: '#/components/schemas/Page'}]
      type: object
      required: [items]
      properties:
        items: {type: array, items: {$ref: '#/components/schemas/DeadLetter'}}
    Ref:
      type: object
      required: [apiVersion, kind, name]
      properties:
        apiVersion: {type: string}
        kind: {type: string}
        name: {type: string}
        uid: {type: string}
    About:
      type: object
      required: [cluster, workload, cause, summary]
      properties:
        cluster: {type: string}
        source: {type: string}
        namespace: {type: string}
        workload: {$ref: '#/components/schemas/Ref'}
        owners: {type: array, items: {$ref: '#/components/schemas/Ref'}}
        labels: {type: object, additionalProperties: {type: string}}
        cause: {type: string}
        summary: {type: string}
    Incident:
      allOf: [{$ref: '#/components/schemas/About'}]
      type: object
      required: [id, version, state, severity, causes, crashCount, pods, flaps, preexisting, evidence]
      properties:
        id: {type: string}
        version: {type: integer}
        state: {type: string, enum: [open, resolved]}
        severity: {$ref: '#/components/schemas/Severity'}
        causes: {type: array, items: {type: string}}
        causedBy: {$ref: '#/components/schemas/Ref'}
        diagnosis: {$ref: '#/components/schemas/Diagnosis'}
        openedAt: {type: string, format: date-time}
        resolvedAt: {type: string, format: date-time}
        resolution: {type: string, enum: [recovered, deleted, expired, ignored, unwatched], description: Only recovered says that it is well again.}
        crashCount: {type: integer}
        missedRestarts: {type: integer, description: 'Further crashes that nobody saw, which crashCount leaves out.'}
        pods: {$ref: '#/components/schemas/PodCounts'}
        latest: {$ref: '#/components/schemas/Latest'}
        failures: {type: array, items: {$ref: '#/components/schemas/Failure'}}
        affected: {type: array, items: {type: string}}
        flaps: {type: integer}
        preexisting: {type: boolean}
        evidence: {$ref: '#/components/schemas/Evidence'}
        notes: {type: array, items: {$ref: '#/components/schemas/Note'}}
        downAgain: {type: integer, description: The times that it was left with no ready pod after it had had one for a while.}
        recurring: {type: boolean, description: True for trouble that keeps coming back.}
        recoveringSince: {type: string, format: date-time}
        failingSince: {type: string, format: date-time}
        failedSeconds: {type: integer}
        asOf: {type: string, format: date-time}
        parts: {type: array, items: {$ref: '#/components/schemas/Part'}, description: Only when the pods that failed differ in their labels.}
    ListedIncident:
      allOf: [{$ref: '#/components/schemas/Incident'}]
      type: object
      properties:
        silenced: {type: boolean, description: True while it is open and silences mute all of it.}
        outage: {$ref: '#/components/schemas/OutageLink'}
        ack: {$ref: '#/components/schemas/Ack'}
    Part:
      description: What an incident says of those of its pods that had the same labels when they failed.
      type: object
      required: [cause, causes, summary, crashCount, evidence]
      properties:
        labels: {type: object, additionalProperties: {type: string}}
        cause: {type: string}
        causes: {type: array, items: {type: string}}
        summary: {type: string}
        crashCount: {type: integer}
        missedRestarts: {type: integer, description: 'Further crashes that nobody saw, which crashCount leaves out.'}
        examples: {type: array, items: {type: string}}
        latest: {$ref: '#/components/schemas/Latest'}
        failures: {type: array, items: {$ref: '#/components/schemas/Failure'}}
        evidence: {$ref: '#/components/schemas/Evidence'}
        notes: {type: array, items: {$ref: '#/components/schemas/Note'}}
        diagnosis: {$ref: '#/components/schemas/Diagnosis'}
    Diagnosis:
      description: Why it fails. Absent when that is unknown.
      type: object
      required: [reason, culprit]
      properties:
        reason: {type: string}
        detail: {type: string}
        culprit: {$ref: '#/components/schemas/Culprit'}
        summary: {type: string}
        fromLog: {type: boolean, description: True if a log or termination message was part of the evidence.}
        image: {type: string, description: "For UnhandledError: the container's image."}
        node: {type: string, description: 'For TaintNotTolerated and NodeCordoned: the first by name of the nodes that turn the pod away.'}
        zone: {type: string, description: "For NodeDown: the node's zone."}
        lostAt: {type: string, format: date-time, description: 'With zone: when the node stopped being ready.'}
    Culprit:
      type: object
      required: [kind]
      properties:
        kind: {type: string}
        namespace: {type: string}
        name: {type: string}
    Outage:
      description: The incidents of two or more workloads that have one root.
      type: object
      required: [id, state, severity, root, title, why, summary, members]
      properties:
        id: {type: string, description: That of the earliest member. It can change.}
        state: {type: string, enum: [open, resolved], description: Open while any member is.}
        severity: {$ref: '#/components/schemas/Severity'}
        root: {$ref: '#/components/schemas/Culprit'}
        title: {type: string, description: Who fails because of what.}
        why: {type: string, description: What is wrong with the root.}
        summary: {type: string, description: 'The title, why, and how far it has spread.'}
        commands: {type: array, items: {type: string}}
        openedAt: {type: string, format: date-time}
        resolvedAt: {type: string, format: date-time}
        ack: {$ref: '#/components/schemas/Ack'}
        members: {type: array, items: {$ref: '#/components/schemas/OutageMember'}, description: 'The earliest first, with those that have ended.'}
    OutageMember:
      type: object
      required: [incidentID, cluster, workload, state, cause]
      properties:
        incidentID: {type: string}
        cluster: {type: string}
        namespace: {type: string}
        workload: {$ref: '#/components/schemas/Ref'}
        state: {type: string, enum: [open, resolved]}
        cause: {type: string}
        reason: {type: string}
        via: {type: string, description: The id of the member that this one blames.}
        isRoot: {type: boolean, description: True for an incident of the root itself.}
        ack: {$ref: '#/components/schemas/Ack'}
    Ack:
      description: An ack that is in force. An outage has one while every open member has, and it is the latest of those.
      type: object
      required: [by, as, at]
      properties:
        by: {type: string, description: Who the caller said it was.}
        as: {type: string, description: Who was authenticated.}
        at: {type: string, format: date-time}
        comment: {type: string}
        until: {type: string, format: date-time, description: The end of a snooze.}
    AckRequest:
      type: object
      additionalProperties: false
      properties:
        by: {type: string, maxLength: 200, description: 'By default, who was authenticated.'}
        comment: {type: string, maxLength: 2000}
        duration: {type: string, description: 'Such as 4h or 2d, up to 365d. It makes the ack a snooze.'}
    OutageLink:
      description: The outage that an incident is a member of.
      type: object
      required: [id, root, title]
      properties:
        id: {type: string}
        root: {$ref: '#/components/schemas/Culprit'}
        title: {type: string}
    Latest:
      description: The failure that was observed last, of which the summary and the evidence tell.
      type: object
      required: [cause]
      properties:
        cause: {type: string}
        pod: {type: string}
        container: {type: string}
        observedAt: {type: string, format: date-time}
    PodCounts:
      type: object
      required: [failing, ready, total]
      properties:
        failing: {type: integer}
        ready: {type: integer}
        total: {type: integer}
        examples: {type: array, items: {type: string}}
    Failure:
      type: object
      required: [cause, summary]
      properties:
        cause: {type: string}
        pod: {type: string}
        podUID: {type: string}
        instanceIndex: {type: integer}
        container: {type: string}
        summary: {type: string}
        at: {type: string, format: date-time}
        crashed: {type: boolean}
    Evidence:
      type: object
      properties:
        log: {type: string}
        logLine: {type: string}
        annotationProblems: {type: array, items: {type: string}, description: A sentence for each crashfeed.io annotation that is wrong or not allowed.}
        logPending: {type: boolean, description: True while a log is still to come.}
        events: {type: array, items: {$ref: '#/components/schemas/KubeEvent'}}
        fingerprint: {type: string}
        hint: {type: string}
        change: {$ref: '#/components/schemas/Change'}
        commands: {type: array, items: {type: string}}
    KubeEvent:
      type: object
      required: [reason, count]
      properties:
        reason: {type: string}
        message: {type: string}
        count: {type: integer}
        at: {type: string, format: date-time}
    Change:
      type: object
      required: [revision, previousRevision, onlyNewRevisionFailing]
      properties:
        revision: {type: string}
        previousRevision: {type: string}
        at: {type: string, format: date-time}
        fields: {type: array, items: {$ref: '#/components/schemas/FieldChange'}}
        onlyNewRevisionFailing: {type: boolean}
        undo: {type: string}
        advice: {type: string}
    FieldChange:
      type: object
      required: [field]
      properties:
        container: {type: string}
        field: {type: string}
        from: {type: string}
        to: {type: string}
    Note:
      type: object
      required: [at, text]
      properties:
        at: {type: string, format: date-time}
        text: {type: string}
    IncidentDetail:
      description: The timeline is oldest first, and holds the latest 100 crashes.
      allOf: [{$ref: '#/components/schemas/ListedIncident'}]
      type: object
      required: [timeline, deliveries]
      properties:
        timeline: {type: array, items: {$ref: '#/components/schemas/TimelineEntry'}}
        silences: {type: array, items: {$ref: '#/components/schemas/Silence'}, description: Those that mute it.}
        partial: {type: boolean, description: True when labelSelector hid some of its pods. Deliveries are then left out.}
        seenBefore: {$ref: '#/components/schemas/SeenBefore'}
        omittedCrashes: {type: integer}
        deliveries: {type: array, items: {$ref: '#/components/schemas/Delivery'}}
    TimelineEntry:
      type: object
      required: [at, kind, text]
      properties:
        at: {type: string, format: date-time}
        kind: {type: string, enum: [opened, updated, resolved, crash, note, delivery, ack, unack]}
        ack: {$ref: '#/components/schemas/Ack'}
        text: {type: string}
        eventID: {type: string}
        crash: {$ref: '#/components/schemas/CrashData'}
        delivery: {$ref: '#/components/schemas/Delivery'}
    CrashData:
      allOf: [{$ref: '#/components/schemas/About'}]
      type: object
      required: [pod, podUID, container, restartCount, run, missedRestarts, severity, instanceCount, podCount]
      properties:
        pod: {type: string}
        podUID: {type: string}
        instanceIndex: {type: integer}
        revision: {type: string}
        node: {type: string}
        container: {type: string}
        containerID: {type: string}
        image: {type: string}
        exitCode: {type: integer}
        signal: {type: string}
        reason: {type: string}
        restartCount: {type: integer}
        run: {type: integer}
        missedRestarts: {type: integer}
        startedAt: {type: string, format: date-time}
        finishedAt: {type: string, format: date-time}
        incidentID: {type: string}
        severity: {$ref: '#/components/schemas/Severity'}
        instanceCount: {type: integer}
        podCount: {type: integer}
        logLine: {type: string}
    Crash:
      allOf: [{$ref: '#/components/schemas/CrashData'}]
      type: object
      required: [id]
      properties:
        id: {type: string}
        time: {type: string, format: date-time, description: When the container ended.}
        fingerprint: {type: string}
    Report:
      type: object
      required: [since, until, begins, by, total, groups, noisiest, recurring]
      properties:
        since: {type: string, format: date-time}
        until: {type: string, format: date-time}
        begins: {type: string, format: date-time, description: Where the data begins. Incidents that opened before it may be missing.}
        catchingUp: {type: boolean, description: True while some events have yet to be summarized.}
        by: {type: string, enum: [team, namespace, workload, cause, reason]}
        total: {$ref: '#/components/schemas/ReportFigures'}
        groups: {type: array, items: {$ref: '#/components/schemas/ReportGroup'}, description: Those with the most incidents first.}
        omittedGroups: {type: integer, description: 'Those past the limit, which total includes.'}
        noisiest: {type: array, items: {$ref: '#/components/schemas/ReportGroup'}, description: The ten workloads with the most incidents.}
        recurring: {type: array, items: {$ref: '#/components/schemas/RecurringBug'}, description: 'The ten bugs with the most incidents, of those that had two or more.'}
    ReportFigures:
      type: object
      required: [incidents, critical, open, recovered, acknowledged, crashes, pagesSaved]
      properties:
        incidents: {type: integer}
        critical: {type: integer, description: Those that were critical at any time.}
        open: {type: integer}
        recovered: {type: integer}
        acknowledged: {type: integer}
        crashes: {type: integer}
        pagesSaved: {type: integer, description: "One for each sink at which an incident was folded into another's page or message, and never had its own."}
        timeToAcknowledge: {$ref: '#/components/schemas/Durations'}
        timeToRecover: {$ref: '#/components/schemas/Durations'}
    Durations:
      type: object
      required: [medianSeconds, meanSeconds, p90Seconds]
      properties:
        medianSeconds: {type: integer}
        meanSeconds: {type: integer}
        p90Seconds: {type: integer}
    ReportGroup:
      allOf: [{$ref: '#/components/schemas/ReportFigures'}]
      type: object
      required: [name]
      properties:
        name: {type: string, description: 'Empty for the incidents that have no team, namespace or reason.'}
        workload: {$ref: '#/components/schemas/WorkloadName'}
    WorkloadName:
      type: object
      required: [cluster, kind, name]
      properties:
        cluster: {type: string}
        namespace: {type: string}
        kind: {type: string}
        name: {type: string}
    RecurringBug:
      type: object
      required: [fingerprint, incidents, workloads, firstSeen, last]
      properties:
        fingerprint: {type: string}
        incidents: {type: integer}
        workloads: {type: integer}
        firstSeen: {type: string, format: date-time}
        last: {$ref: '#/components/schemas/PastIncident'}
    PastIncident:
      type: object
      required: [id, workload, cause, openedAt]
      properties:
        id: {type: string}
        workload: {$ref: '#/components/schemas/WorkloadName'}
        cause: {type: string}
        reason: {type: string}
        openedAt: {type: string, format: date-time}
        resolvedAt: {type: string, format: date-time}
        resolution: {type: string}
        lastedSeconds: {type: integer, description: From its first failure to resolvedAt.}
    SeenBefore:
      description: The incidents with the same bug that had ended when this one opened. It is left out under a labelSelector.
      type: object
      required: [count, firstSeen, last, summary]
      properties:
        count: {type: integer}
        firstSeen: {type: string, format: date-time}
        last: {$ref: '#/components/schemas/PastIncident'}
        summary: {type: string}
    Stats:
      type: object
      required: [since, until, total, buckets, workloads]
      properties:
        since: {type: string, format: date-time}
        until: {type: string, format: date-time}
        completeSince: {type: string, format: date-time, description: Set when the records do not reach back to since. Crashes before it may be missing.}
        total: {type: integer}
        missedRestarts: {type: integer, description: How many of those nobody saw. Their causes are not known.}
        buckets: {type: array, items: {$ref: '#/components/schemas/Bucket'}}
        workloads: {type: array, items: {$ref: '#/components/schemas/WorkloadCrashes'}}
    Bucket:
      type: object
      required: [start, crashes]
      properties:
        start: {type: string, format: date-time}
        crashes: {type: integer}
        missedRestarts: {type: integer, description: How many of those nobody saw. Their causes are not known.}
        causes: {type: object, additionalProperties: {type: integer}}
    WorkloadCrashes:
      type: object
      required: [cluster, kind, name, crashes, cause]
      properties:
        cluster: {type: string}
        namespace: {type: string}
        kind: {type: string}
        name: {type: string}
        crashes: {type: integer}
        missedRestarts: {type: integer, description: How many of those nobody saw. Their causes are not known.}
        cause: {type: string}
        incidentID: {type: string}
    Pod:
      description: Status, restarts and ready are kubectl's columns.
      type: object
      required: [cluster, namespace, name, uid, status, restarts, ready, workload]
      properties:
        cluster: {type: string}
        namespace: {type: string}
        name: {type: string}
        uid: {type: string}
        status: {type: string}
        restarts: {type: integer}
        ready: {type: string}
        lastRestartAt: {type: string, format: date-time}
        workload: {$ref: '#/components/schemas/Ref'}
        node: {type: string}
        nodeIP: {type: string}
        podIP: {type: string}
        createdAt: {type: string, format: date-time}
        labels: {type: object, additionalProperties: {type: string}}
        annotations: {type: object, additionalProperties: {type: string}}
        claims: {type: array, items: {type: string}}
        containers: {type: array, items: {$ref: '#/components/schemas/Container'}}
        ignored: {type: string}
    Container:
      type: object
      required: [name, image, ready, restarts]
      properties:
        name: {type: string}
        role: {type: string, enum: [init, sidecar]}
        image: {type: string}
        ports: {type: array, items: {$ref: '#/components/schemas/Port'}}
        resources: {$ref: '#/components/schemas/Resources'}
        ready: {type: boolean}
        restarts: {type: integer}
    Port:
      type: object
      required: [port]
      properties:
        name: {type: string}
        port: {type: integer}
        protocol: {type: string}
    Resources:
      type: object
      properties:
        requests: {type: object, additionalProperties: {type: string}}
        limits: {type: object, additionalProperties: {type: string}}
    Claim:
      type: object
      required: [cluster, namespace, name, pods]
      properties:
        cluster: {type: string}
        namespace: {type: string}
        name: {type: string}
        pods: {type: array, items: {type: string}}
    Matcher:
      description: Every field that is set must match. Names may be globs; labels is a label selector.
      type: object
      properties:
        clusters: {type: array, items: {type: string}}
        namespaces: {type: array, items: {type: string}}
        workloads: {type: array, items: {type: string}, description: 'In a request, workload selectors. They are stored as NAME or KIND/NAME, with their namespace in namespaces.'}
        containers: {type: array, items: {type: string}}
        labels: {type: string}
        causes: {type: array, items: {type: string}}
        exact: {type: boolean, description: 'Takes the names as they are, with workloads as KIND/NAME. No namespaces then means that it has none.'}
    Silence:
      type: object
      required: [id, match, author, comment, startsAt, expiresAt]
      properties:
        id: {type: string}
        match: {$ref: '#/components/schemas/Matcher'}
        author: {type: string}
        comment: {type: string}
        startsAt: {type: string, format: date-time}
        expiresAt: {type: string, format: date-time}
        as: {type: string, description: 'Who was authenticated when it was made. Unlike author, no caller can choose it.'}
        expiredAs: {type: string, description: Who ended it early.}
        matches: {$ref: '#/components/schemas/SilenceMatches'}
        warnings: {type: array, items: {type: string}, description: 'Only for a new silence: what it names and crashfeed has not seen.'}
    SilenceMatches:
      description: The open incidents that a silence in force covers, in whole or in part. It is absent if they cannot be read, or more than 2,000 are open.
      type: object
      required: [incidents]
      properties:
        incidents: {type: integer}
        examples: {type: array, items: {$ref: '#/components/schemas/MatchedIncident'}, description: The newest three.}
    MatchedIncident:
      type: object
      required: [id, workload]
      properties:
        id: {type: string}
        namespace: {type: string}
        workload: {$ref: '#/components/schemas/Ref'}
    SilenceRequest:
      description: Needs either duration, such as 90m or 7d, or expiresAt. It needs an author too, unless the session has a name.
      type: object
      required: [match]
      properties:
        match: {$ref: '#/components/schemas/Matcher'}
        author: {type: string}
        comment: {type: string}
        duration: {type: string}
        expiresAt: {type: string, format: date-time}
    Delivery:
      description: What one sink did with one event, and why.
      type: object
      required: [at, sink, outcome]
      properties:
        at: {type: string, format: date-time}
        sink: {type: string}
        channel: {type: string}
        incidentID: {type: string}
        eventID: {type: string}
        eventType: {type: string}
        outcome: {type: string, enum: [delivered, digested, folded, retrying, held, silenced, acknowledged, unrouted, skipped, dead, dropped]}
        reason: {type: string}
        attempts: {type: integer}
        mayHaveArrived: {type: boolean, description: The sink had the event and gave no answer within its timeout.}
        foldedInto: {type: string, description: "For the outcome folded: the incident whose message or page took this one."}
    ResendResult:
      description: After dead or skipped the letter stays listed, and while queued too.
      type: object
      required: [outcome]
      properties:
        outcome: {type: string, enum: [delivered, dead, skipped, dropped, queued]}
        as: {type: string, description: Who dropped it.}
        reason: {type: string}
    DeadLetter:
      type: object
      required: [id, at, sink, reason, attempts, event]
      properties:
        id: {type: string}
        at: {type: string, format: date-time}
        sink: {type: string}
        channel: {type: string}
        reason: {type: string}
        attempts: {type: integer}
        event: {$ref: '#/components/schemas/CloudEvent'}
        resending: {type: boolean}
        as: {type: string, description: Who was authenticated when it was last resent.}
    Why:
      type: object
      required: [name, answer, workloads]
      properties:
        namespace: {type: string}
        name: {type: string}
        answer: {type: string}
        workloads: {type: array, items: {$ref: '#/components/schemas/WhyWorkload'}}
        problems: {type: array, items: {$ref: '#/components/schemas/Problem'}}
    WhyWorkload:
      type: object
      required: [cluster, workload, answer, pods, verdicts, incidents]
      properties:
        cluster: {type: string}
        namespace: {type: string}
        workload: {$ref: '#/components/schemas/Ref'}
        answer: {type: string}
        pods: {type: array, items: {$ref: '#/components/schemas/Pod'}}
        verdicts: {type: array, items: {$ref: '#/components/schemas/Verdict'}}
        incidents: {type: array, items: {$ref: '#/components/schemas/WhyIncident'}}
        annotations: {type: array, items: {$ref: '#/components/schemas/Annotation'}}
    Annotation:
      description: One by which a team tunes a workload.
      type: object
      required: [key, value, 'on']
      properties:
        key: {type: string}
        value: {type: string}
        'on': {type: string, description: The kind of the object that has it.}
        problem: {type: string, description: 'Why it has no effect, or only in part.'}
    WhyIncident:
      allOf: [{$ref: '#/components/schemas/ListedIncident'}]
      type: object
      required: [deliveries]
      properties:
        deliveries: {type: array, items: {$ref: '#/components/schemas/Delivery'}}
        silences: {type: array, items: {$ref: '#/components/schemas/Silence'}}
    Verdict:
      description: One thing seen, and the rule that judged it.
      type: object
      required: [at, seen, rule]
      properties:
        at: {type: string, format: date-time}
        pod: {type: string}
        container: {type: string}
        seen: {type: string}
        rule: {type: string}
        cause: {type: string}
    Status:
      type: object
      required: [health, at, problems, sources, partitions, sinks, openIncidents, deadLetters]
      properties:
        health: {$ref: '#/components/schemas/Health'}
        at: {type: string, format: date-time}
        problems: {type: array, items: {$ref: '#/components/schemas/Problem'}}
        sources: {type: array, items: {$ref: '#/components/schemas/SourceStatus'}}
        partitions: {type: array, items: {$ref: '#/components/schemas/PartitionStatus'}}
        sinks: {type: array, items: {$ref: '#/components/schemas/SinkStatus'}}
        subscribers: {type: array, items: {$ref: '#/components/schemas/SubscriberStatus'}}
        openIncidents: {type: integer}
        deadLetters: {type: integer}
    Problem:
      type: object
      required: [health, message]
      properties:
        health: {$ref: '#/components/schemas/Health'}
        stage: {type: string, enum: [watcher, classifier, emitter, api]}
        reason:
          description: Later releases may add more.
          type: string
          examples: [NoProgress, Backlog, NATSUnavailable, StoreUnavailable, KubernetesUnavailable, StorageFull, SinkFailing, ButtonsFailing, NotSynced, ClockSkew, Forbidden]
        message: {type: string}
    SubscriberStatus:
      type: object
      required: [name, pending, lagSeconds]
      properties:
        name: {type: string, description: The name of a durable consumer of the stream EVENTS.}
        pending: {type: integer}
        lagSeconds: {type: number}
    SourceStatus:
      type: object
      required: [cluster, name, health, synced]
      properties:
        cluster: {type: string}
        name: {type: string}
        health: {$ref: '#/components/schemas/Health'}
        aliveAt: {type: string, format: date-time}
        synced: {type: boolean}
        unseen: {type: array, items: {type: string}}
    PartitionStatus:
      type: object
      required: [partition, pending, lagSeconds]
      properties:
        partition: {type: integer}
        pending: {type: integer}
        lagSeconds: {type: number}
    SinkStatus:
      type: object
      required: [name, pending, lagSeconds]
      properties:
        name: {type: string}
        pending: {type: integer}
        lagSeconds: {type: number}
        failingSince: {type: string, format: date-time, description: Set from a send that failed or was refused until the next one that works.}
        error: {type: string}
    Session:
      type: object
      required: [access, signedIn]
      properties:
        access: {type: string, enum: [none, read, write]}
        signedIn: {type: boolean}
        as: {type: string, description: 'Who was authenticated: a grant, or the user that the proxy names.'}
        name: {type: string, description: 'The same, but absent for the two token variables and for no credential.'}
        sees: {type: array, items: {$ref: '#/components/schemas/Area'}}
        changes: {type: array, items: {$ref: '#/components/schemas/Area'}}
    Area:
      description: Each of the namespaces in each of the clusters, as names or globs. The namespace * includes the nodes.
      type: object
      required: [clusters, namespaces]
      properties:
        clusters: {type: array, items: {type: string}}
        namespaces: {type: array, items: {type: string}}
    Instance:
      type: object
      required: [demo]
      properties:
        demo: {type: boolean}
    CloudEvent:
      type: object
      required: [specversion, id, source, type, data]
      properties:
        specversion: {type: string, const: '1.0'}
        id: {type: string}
        source: {type: string}
        type: {type: string}
        subject: {type: string}
        time: {type: string, format: date-time}
        datacontenttype: {type: string}
        data: {oneOf: [{$ref: '#/components/schemas/CrashData'}, {$ref: '#/components/schemas/Incident'}]}
