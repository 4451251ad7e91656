-- A store as format 1 wrote it. Never edit this: a new format gets a file of its own.
PRAGMA auto_vacuum = FULL;
PRAGMA application_id = 1668577382;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE entries (
        id INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL, key BLOB NOT NULL, scope BLOB NOT NULL,
        owner TEXT NOT NULL, version INTEGER NOT NULL, size INTEGER NOT NULL, checksum INTEGER NOT NULL,
        used REAL NOT NULL, UNIQUE (kind, key));
INSERT INTO "entries" VALUES(1,'fold',X'6B6579',X'73636F7065','f1',1,22,3447514047,1800000000.0);
CREATE TABLE payloads (id INTEGER PRIMARY KEY, value BLOB NOT NULL);
INSERT INTO "payloads" VALUES(1,X'612073656372657420776F727468206B656570696E67');
CREATE TABLE settings (name TEXT PRIMARY KEY, value REAL NOT NULL);
INSERT INTO "settings" VALUES('max_age_days',7.0);
INSERT INTO "settings" VALUES('swept',1800000000.0);
CREATE INDEX entries_by_scope ON entries (scope);
CREATE TRIGGER erase_payload AFTER DELETE ON entries BEGIN DELETE FROM payloads WHERE id = old.id; END;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('entries',1);
COMMIT;
