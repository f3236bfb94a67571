-- A database of format 1, as release 0.3.0 left it.
PRAGMA application_id = 1936024932;
PRAGMA user_version = 1;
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
INSERT INTO lots VALUES (1, '2027-01-05T19:44:58.866453239Z', '2027-01-05T19:45:00.646Z', 0, 0, '{"name":"","dry":false,"lines":0,"lines_lost":0,"kernels":0,"accepted":0,"rejected":0,"missed":0,"specks":0,"reasons":{"oversize":0,"cut":0,"double":0,"error":0,"unsure":0,"late":0,"class":0,"neighbour":0},"outlets":[0,0,0],"unsorted_mm":0.0,"lanes":[{"kernels":0,"rejected":0,"missed":0},{"kernels":0,"rejected":0,"missed":0},{"kernels":0,"rejected":0,"missed":0},{"kernels":0,"rejected":0,"missed":0}],"began":"2027-01-05T19:44:58.866453239Z"}');
INSERT INTO lots VALUES (2, '2027-01-05T19:45:00.646472051Z', '2027-01-05T19:45:09.197Z', 0, 0, '{"name":"L-7","dry":false,"lines":6803,"lines_lost":0,"kernels":129,"accepted":103,"rejected":24,"missed":2,"specks":0,"reasons":{"oversize":0,"cut":0,"double":0,"error":0,"unsure":0,"late":0,"class":24,"neighbour":2},"outlets":[24,0,0],"unsorted_mm":350.0,"lanes":[{"kernels":32,"rejected":11,"missed":0},{"kernels":29,"rejected":5,"missed":1},{"kernels":41,"rejected":3,"missed":1},{"kernels":27,"rejected":5,"missed":0}],"began":"2027-01-05T19:45:00.646472051Z"}');
INSERT INTO lots VALUES (3, '2027-01-05T19:45:09.197940487Z', NULL, 0, 0, '{"name":"L-8","dry":false,"lines":1184,"lines_lost":0,"kernels":0,"accepted":0,"rejected":0,"missed":0,"specks":0,"reasons":{"oversize":0,"cut":0,"double":0,"error":0,"unsure":0,"late":0,"class":0,"neighbour":0},"outlets":[0,0,0],"unsorted_mm":0.0,"lanes":[{"kernels":0,"rejected":0,"missed":0},{"kernels":0,"rejected":0,"missed":0},{"kernels":0,"rejected":0,"missed":0},{"kernels":0,"rejected":0,"missed":0}],"began":"2027-01-05T19:45:09.197940487Z"}');
INSERT INTO settings VALUES (1, 2, 'simulated-maize', '5b5007d0f714501a939b927a7e72bd0b0e93d7ed8d67296478358f0558efafb8', '02a97dd73683fac86cb8c368be453cb82acf00e828ddf8ba9831388f18995c7b', 50, 72);
INSERT INTO settings VALUES (2, 2, 'simulated-maize', '5b5007d0f714501a939b927a7e72bd0b0e93d7ed8d67296478358f0558efafb8', '02a97dd73683fac86cb8c368be453cb82acf00e828ddf8ba9831388f18995c7b', 60, 57);
INSERT INTO counts VALUES (1, 2, 29986305, 129, 24, 2);
INSERT INTO alarms VALUES (1, 2, '2027-01-05T19:45:03.958Z', 'fault', 'high', 'raised', 'the line was aborted by a command', NULL);
INSERT INTO alarms VALUES (2, 2, '2027-01-05T19:45:04.929Z', 'fault', 'high', 'acknowledged', 'the line was aborted by a command', 'command line, user 0');
INSERT INTO alarms VALUES (3, 2, '2027-01-05T19:45:05.053Z', 'fault', 'high', 'cleared', 'the line was aborted by a command', NULL);
INSERT INTO changes VALUES (1, 1, '2027-01-05T19:44:58.918Z', 'seedsort', 'began, release 0.2.0', NULL);
INSERT INTO changes VALUES (2, 2, '2027-01-05T19:45:00.656Z', 'command line, user 0', 'new lot: L-7', NULL);
INSERT INTO changes VALUES (3, 2, '2027-01-05T19:45:00.697Z', 'command line, user 0', 'start', NULL);
INSERT INTO changes VALUES (4, 2, '2027-01-05T19:45:02.811Z', 'command line, user 0', 'sensitivity 60', NULL);
INSERT INTO changes VALUES (5, 2, '2027-01-05T19:45:03.876Z', 'command line, user 0', 'abort', NULL);
INSERT INTO changes VALUES (6, 2, '2027-01-05T19:45:04.929Z', 'command line, user 0', 'acknowledge all alarms', NULL);
INSERT INTO changes VALUES (7, 2, '2027-01-05T19:45:04.950Z', 'command line, user 0', 'clear', NULL);
INSERT INTO changes VALUES (8, 2, '2027-01-05T19:45:04.991Z', 'command line, user 0', 'maintenance on', NULL);
INSERT INTO changes VALUES (9, 2, '2027-01-05T19:45:06.062Z', 'command line, user 0', 'lane test for 1 s', NULL);
INSERT INTO changes VALUES (10, 2, '2027-01-05T19:45:09.124Z', 'page or API at 127.0.0.1', 'lane test 1 left 0 bad kernels among the good', NULL);
INSERT INTO changes VALUES (11, 3, '2027-01-05T19:45:09.207Z', 'command line, user 0', 'new lot: L-8', NULL);
INSERT INTO changes VALUES (12, 3, '2027-01-05T19:45:10.391Z', 'seedsort', 'ended', NULL);
INSERT INTO lane_tests VALUES (1, '2027-01-05T19:45:07.763Z', 'command line, user 0', '[{"kernels":7,"rejected":0,"missed":0},{"kernels":8,"rejected":2,"missed":0},{"kernels":10,"rejected":2,"missed":0},{"kernels":12,"rejected":1,"missed":0}]', 1, 0);
