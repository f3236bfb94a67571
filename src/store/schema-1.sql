-- "seed" in ASCII.
PRAGMA application_id = 1936024932;

-- Times are UTC, in RFC 3339. `lot` is the JSON of the status's lot.
CREATE TABLE lots (
    id INTEGER PRIMARY KEY,
    began TEXT NOT NULL UNIQUE,
    ended TEXT,
    running INTEGER NOT NULL DEFAULT 1,
    interruptions INTEGER NOT NULL DEFAULT 0,
    lot TEXT NOT NULL,
    name TEXT AS (json_extract(lot, '$.name')),
    kernels INTEGER AS (json_extract(lot, '$.kernels')),
    accepted INTEGER AS (json_extract(lot, '$.accepted')),
    rejected INTEGER AS (json_extract(lot, '$.rejected')),
    missed INTEGER AS (json_extract(lot, '$.missed'))
);

CREATE TABLE settings (
    id INTEGER PRIMARY KEY,
    lot INTEGER NOT NULL REFERENCES lots ON DELETE CASCADE,
    recipe TEXT NOT NULL,
    recipe_sha256 TEXT NOT NULL,
    model_sha256 TEXT NOT NULL,
    sensitivity INTEGER NOT NULL,
    kernels INTEGER NOT NULL,
    UNIQUE (lot, recipe_sha256, model_sha256, sensitivity)
);

-- `minute` counts from 1970.
CREATE TABLE counts (
    id INTEGER PRIMARY KEY,
    lot INTEGER NOT NULL REFERENCES lots ON DELETE CASCADE,
    minute INTEGER NOT NULL,
    kernels INTEGER NOT NULL,
    rejected INTEGER NOT NULL,
    missed INTEGER NOT NULL,
    UNIQUE (lot, minute)
);

CREATE TABLE alarms (
    id INTEGER PRIMARY KEY,
    lot INTEGER,
    time TEXT NOT NULL,
    name TEXT NOT NULL,
    priority TEXT NOT NULL,
    event TEXT NOT NULL,
    cause TEXT NOT NULL,
    who TEXT
);
CREATE INDEX alarms_of_lot ON alarms (lot);

CREATE TABLE changes (
    id INTEGER PRIMARY KEY,
    lot INTEGER,
    time TEXT NOT NULL,
    who TEXT NOT NULL,
    what TEXT NOT NULL,
    refusal TEXT
);
CREATE INDEX changes_of_lot ON changes (lot);

CREATE TABLE lane_tests (
    id INTEGER PRIMARY KEY,
    time TEXT NOT NULL,
    who TEXT NOT NULL,
    lanes TEXT NOT NULL,
    whole INTEGER NOT NULL,
    found INTEGER
);
