-- Times are UTC in ISO 8601 with microseconds, so their order as text is their order in time.

CREATE TABLE schema_version (version INTEGER PRIMARY KEY);

CREATE TABLE definition (
    origin TEXT NOT NULL CHECK (origin IN ('file', 'statement', 'api')),
    name TEXT NOT NULL,
    -- The record as JSON. The file's copy has its secrets masked, so it is for reading and never runs.
    body TEXT NOT NULL,
    PRIMARY KEY (origin, name)
);

CREATE TABLE execution (
    id INTEGER PRIMARY KEY,
    plan TEXT NOT NULL,
    status TEXT NOT NULL CHECK (status IN ('SCHEDULED', 'RUNNING', 'OK', 'ERROR', 'CANCELED', 'TIMEOUT')),
    "trigger" TEXT NOT NULL,
    resumed_from BIGINT REFERENCES execution (id) ON DELETE SET NULL,
    owner TEXT,
    -- The tick of the schedule that this execution answers.
    scheduled_time TEXT,
    created_time TEXT NOT NULL,
    start_time TEXT,
    end_time TEXT,
    error TEXT,
    description TEXT,
    reference TEXT,
    -- When the first execution of a chain of resumes started, and the moment that its data stands for.
    load_time TEXT,
    effective_time TEXT,
    -- As JSON, what else a resume repeats: params, full and select.
    options TEXT NOT NULL DEFAULT '{}',
    -- Anyone may set it. The owner then stops the execution.
    is_canceled BOOLEAN NOT NULL DEFAULT FALSE,
    heartbeat_time TEXT,
    -- Its process ended while it ran.
    is_interrupted BOOLEAN NOT NULL DEFAULT FALSE,
    -- It went through the queue, and no scheduler has yet decided what follows its end.
    needs_review BOOLEAN NOT NULL DEFAULT FALSE,
    wants_retry BOOLEAN NOT NULL DEFAULT FALSE,
    retry_time TEXT,
    -- As JSON, the names of the idle steps whose rows were dropped, if a resume may need them.
    idle_steps TEXT,
    -- Something waits for its end, so its steps wait for no more changes.
    is_wanted BOOLEAN NOT NULL DEFAULT FALSE,
    -- It followed a log and found nothing. Only the newest such execution of a plan is kept.
    is_idle BOOLEAN NOT NULL DEFAULT FALSE,
    -- Forbids a running execution that nobody answers for.
    CHECK (status <> 'RUNNING' OR owner IS NOT NULL),
    -- Forbids an end without a result, and a result without an end.
    CHECK ((status IN ('SCHEDULED', 'RUNNING')) = (end_time IS NULL))
);
-- Forbids two running executions of one plan.
CREATE UNIQUE INDEX execution_running ON execution (plan) WHERE status = 'RUNNING';
CREATE INDEX execution_queue ON execution (id) WHERE status = 'SCHEDULED';
CREATE UNIQUE INDEX execution_queue_by_plan ON execution (plan, status, id) WHERE status = 'SCHEDULED';
CREATE INDEX execution_to_review ON execution (needs_review, end_time) WHERE needs_review = TRUE;
CREATE INDEX execution_to_retry ON execution (retry_time) WHERE retry_time IS NOT NULL;
-- Forbids two executions for one tick.
CREATE UNIQUE INDEX execution_tick ON execution (plan, scheduled_time) WHERE scheduled_time IS NOT NULL;
-- Forbids two resumes of one execution, which would both run what it left.
CREATE UNIQUE INDEX execution_resume ON execution (resumed_from) WHERE resumed_from IS NOT NULL;
CREATE INDEX execution_idle ON execution (plan) WHERE is_idle;
CREATE INDEX execution_by_plan ON execution (plan, id);
CREATE INDEX execution_by_status ON execution (status, id);
CREATE INDEX execution_by_plan_and_status ON execution (plan, status, id);

-- The key forbids a request that is sent again to queue a second execution.
CREATE TABLE request_key (
    plan TEXT NOT NULL,
    key TEXT NOT NULL,
    digest TEXT NOT NULL,
    execution_id BIGINT NOT NULL REFERENCES execution (id) ON DELETE CASCADE,
    PRIMARY KEY (plan, key)
);
CREATE INDEX request_key_by_execution ON request_key (execution_id);

CREATE TABLE execution_total (
    plan TEXT NOT NULL,
    status TEXT NOT NULL,
    count BIGINT NOT NULL,
    seconds DOUBLE PRECISION NOT NULL,
    last_time TEXT NOT NULL,
    last_seconds DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (plan, status)
);

CREATE TABLE step_total (
    load TEXT NOT NULL,
    status TEXT NOT NULL,
    count BIGINT NOT NULL,
    seconds DOUBLE PRECISION NOT NULL,
    inserted BIGINT NOT NULL,
    updated BIGINT NOT NULL,
    deleted BIGINT NOT NULL,
    rejected BIGINT NOT NULL,
    PRIMARY KEY (load, status)
);

CREATE TABLE execution_step (
    execution_id BIGINT NOT NULL REFERENCES execution (id) ON DELETE CASCADE,
    name TEXT NOT NULL,
    load TEXT NOT NULL,
    layer TEXT,
    -- The place of the load in the execution, and of the step in the load.
    position INTEGER NOT NULL,
    part INTEGER NOT NULL,
    status TEXT NOT NULL CHECK (status IN ('WAITING', 'RUNNING', 'OK', 'ERROR', 'DISABLED', 'CANCELED', 'TIMEOUT')),
    attempt INTEGER NOT NULL DEFAULT 1,
    error TEXT,
    message TEXT,
    blocked_by TEXT,
    start_time TEXT,
    end_time TEXT,
    rows_inserted BIGINT NOT NULL DEFAULT 0,
    rows_updated BIGINT NOT NULL DEFAULT 0,
    rows_deleted BIGINT NOT NULL DEFAULT 0,
    rows_rejected BIGINT NOT NULL DEFAULT 0,
    rows_warned BIGINT NOT NULL DEFAULT 0,
    -- It is not safe to repeat, and has begun without its end being known.
    is_in_doubt BOOLEAN NOT NULL DEFAULT FALSE,
    is_idle BOOLEAN NOT NULL DEFAULT FALSE,
    PRIMARY KEY (execution_id, name),
    -- Forbids a failure without a reason.
    CHECK (status <> 'ERROR' OR error IS NOT NULL)
);
CREATE INDEX execution_step_by_load ON execution_step (load, execution_id);
CREATE INDEX execution_step_not_ok ON execution_step (load, execution_id, status) WHERE status <> 'OK';

CREATE TABLE execution_dependency (
    execution_id BIGINT NOT NULL REFERENCES execution (id) ON DELETE CASCADE,
    -- Whether the two names are of loads, or of steps of one load.
    level TEXT NOT NULL CHECK (level IN ('load', 'step')),
    name TEXT NOT NULL,
    needs TEXT NOT NULL,
    is_always BOOLEAN NOT NULL,
    PRIMARY KEY (execution_id, level, name, needs)
);

-- The key forbids a load to run in two executions at once.
CREATE TABLE load_claim (
    load TEXT PRIMARY KEY,
    execution_id BIGINT NOT NULL REFERENCES execution (id) ON DELETE CASCADE
);

CREATE TABLE log (
    id INTEGER PRIMARY KEY,
    execution_id BIGINT NOT NULL REFERENCES execution (id) ON DELETE CASCADE,
    step TEXT NOT NULL,
    attempt INTEGER NOT NULL,
    time TEXT NOT NULL,
    level TEXT NOT NULL,
    message TEXT NOT NULL
);
CREATE INDEX log_by_execution ON log (execution_id, id);

CREATE TABLE reject (
    id INTEGER PRIMARY KEY,
    execution_id BIGINT NOT NULL REFERENCES execution (id) ON DELETE CASCADE,
    load TEXT NOT NULL,
    file TEXT NOT NULL,
    line BIGINT NOT NULL,
    "column" TEXT,
    text TEXT NOT NULL,
    reason TEXT NOT NULL,
    header TEXT,
    delivery TEXT NOT NULL,
    -- Forbids a second copy of a reject when a file is read again.
    UNIQUE (execution_id, load, file, line, reason)
);
CREATE INDEX reject_by_load ON reject (load, id);
CREATE INDEX reject_by_delivery ON reject (load, delivery, id);

CREATE TABLE scheduler (
    -- Forbids two schedulers in charge.
    id INTEGER PRIMARY KEY CHECK (id = 1),
    owner TEXT NOT NULL,
    heartbeat_time TEXT NOT NULL,
    -- Why the latest edit of the definitions is not in use.
    problem TEXT
);

CREATE TABLE load_check (
    load TEXT PRIMARY KEY,
    last_time TEXT NOT NULL,
    next_time TEXT,
    error TEXT
);

CREATE TABLE schedule (
    plan TEXT PRIMARY KEY,
    anchor_time TEXT NOT NULL,
    rhythm TEXT,
    next_time TEXT,
    failures INTEGER NOT NULL DEFAULT 0,
    is_enabled BOOLEAN,
    disabled_reason TEXT,
    -- Rises across the table with each switch, so that a scheduler finds the new ones without reading all.
    switched BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX schedule_by_switch ON schedule (switched);

-- A row stands for ticks in a row with one outcome, so that an outage of any length takes one.
CREATE TABLE tick (
    id INTEGER PRIMARY KEY,
    plan TEXT NOT NULL,
    outcome TEXT NOT NULL CHECK (outcome IN ('QUEUED', 'CHECKED', 'SKIPPED', 'MISSED')),
    count BIGINT NOT NULL,
    first_time TEXT NOT NULL,
    last_time TEXT NOT NULL
);
CREATE INDEX tick_by_plan ON tick (plan, id);

CREATE TABLE milestone (
    name TEXT PRIMARY KEY,
    success BIGINT NOT NULL DEFAULT 0,
    success_in BIGINT,
    start BIGINT NOT NULL DEFAULT 0,
    start_in BIGINT,
    consumed BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX milestone_by_success ON milestone (success);

CREATE TABLE connection_ticket (
    id INTEGER PRIMARY KEY,
    connection TEXT NOT NULL,
    execution_id BIGINT NOT NULL REFERENCES execution (id) ON DELETE CASCADE
);

-- Rises whenever a statement or the API changes a definition.
CREATE TABLE definition_revision (revision BIGINT NOT NULL);
INSERT INTO definition_revision VALUES (0);

-- Retention never removes it, so it names executions without depending on them.
CREATE TABLE load_state (
    load TEXT PRIMARY KEY,
    execution_id BIGINT,
    status TEXT,
    error TEXT,
    end_time TEXT,
    rows_inserted BIGINT,
    failures INTEGER NOT NULL DEFAULT 0,
    success_execution_id BIGINT,
    success_time TEXT,
    earlier_success_time TEXT,
    delivery_time TEXT,
    earlier_delivery_time TEXT,
    -- Why a file failed, until another is loaded.
    delivery_error TEXT,
    -- Its `expect` as JSON, and since when it has been that.
    expectation TEXT,
    expected_time TEXT,
    -- Rises across the table with each change.
    revision BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX load_state_by_revision ON load_state (revision);

-- The key forbids a second alert about a trouble that stands.
CREATE TABLE trouble (name TEXT NOT NULL, kind TEXT NOT NULL, PRIMARY KEY (kind, name));

CREATE TABLE alert (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    event TEXT NOT NULL,
    detail TEXT NOT NULL,
    execution_id BIGINT,
    time TEXT NOT NULL,
    -- A place in the project's list of alerts. NULL until it is addressed.
    destination INTEGER,
    -- The owner that is sending it.
    sender TEXT,
    failures INTEGER NOT NULL DEFAULT 0,
    retry_time TEXT,
    error TEXT
);
CREATE INDEX alert_by_destination ON alert (destination, id);

CREATE TABLE pruning (id INTEGER PRIMARY KEY CHECK (id = 1), time TEXT NOT NULL);
CREATE INDEX execution_by_end ON execution (end_time, id);

-- The time is that of the tick which the reload answered, so that a late start does not push the next one back.
CREATE TABLE reload (load TEXT NOT NULL, step TEXT NOT NULL, time TEXT NOT NULL, PRIMARY KEY (load, step));

CREATE TABLE log_state (
    id INTEGER PRIMARY KEY,
    load TEXT NOT NULL,
    -- What it holds in the source, in words.
    slot TEXT,
    is_current BOOLEAN NOT NULL DEFAULT TRUE,
    -- Enough to reach the log when the load is gone. Secrets are masked, and `settings` and `opened_as` are JSON.
    connection TEXT,
    settings TEXT,
    place TEXT,
    opened_as TEXT,
    position BIGINT,
    complete_time TEXT NOT NULL,
    retained_bytes BIGINT,
    measured_time TEXT NOT NULL,
    UNIQUE (load, slot)
);
-- Forbids a load to follow two logs.
CREATE UNIQUE INDEX log_state_current ON log_state (load) WHERE is_current;

-- The built-in `admin` has no row.
CREATE TABLE account (
    name TEXT PRIMARY KEY,
    kind TEXT NOT NULL CHECK (kind IN ('user', 'token')),
    role TEXT NOT NULL CHECK (role IN ('viewer', 'operator', 'administrator')),
    -- Of the password or the token.
    hash TEXT NOT NULL UNIQUE,
    created_time TEXT NOT NULL
);

CREATE TABLE session (
    hash TEXT PRIMARY KEY,
    -- A link can be exchanged for a session once, and a refresh any number of times.
    kind TEXT NOT NULL CHECK (kind IN ('session', 'refresh', 'link')),
    account TEXT NOT NULL,
    parent TEXT REFERENCES session (hash) ON DELETE CASCADE,
    expiry_time TEXT NOT NULL
);
CREATE INDEX session_by_parent ON session (parent);
CREATE INDEX session_by_expiry ON session (expiry_time);
