CREATE TABLE IF NOT EXISTS staff (name TEXT PRIMARY KEY);

CREATE TABLE IF NOT EXISTS tickets (
    id INTEGER PRIMARY KEY,
    opened TEXT NOT NULL,
    customer TEXT NOT NULL,
    subject TEXT NOT NULL,
    message TEXT NOT NULL,
    status TEXT NOT NULL CHECK (status IN ('open', 'waiting', 'closed')),
    assignee TEXT NOT NULL REFERENCES staff
);

CREATE TABLE IF NOT EXISTS notes (ticket INTEGER NOT NULL REFERENCES tickets, text TEXT NOT NULL);
