"""Lines up sessions for one row, and holds them inside its queue."""

QUEUED = """SELECT pid FROM pg_stat_get_activity(NULL)
            WHERE pid = %s AND wait_event_type = 'Extension'"""
BUMP = "UPDATE t SET v = v + 1 WHERE k = 1"
# With these a queue outlasts any test, so whoever gets through was given the turn.
PATIENT = {"pglockext.row_queue_patience": "1h", "deadlock_timeout": "24h"}


class Line:
    """A row's holder, then the one with the turn, who waits for a lock, then those who sleep."""

    def __init__(self, session, connect, method):
        self.observer = session
        self.connect = connect
        self.settings = PATIENT | {"pglockext.row_queue": method}
        session.execute("CREATE TABLE t (k int PRIMARY KEY, v int, log text)")
        session.execute("INSERT INTO t SELECT k, 0, '' FROM generate_series(1, 40) k")

    def member(self, **settings):
        return self.connect(settings=self.settings | settings)

    def hold(self, statement=BUMP):
        holder = self.member()
        holder.execute(f"BEGIN; {statement}")
        return holder

    def block(self, statement=BUMP, member=None):
        member = member or self.member()
        member.pending = member.send_blocked(statement, self.observer)
        return member

    def queue(self, statement=BUMP, member=None):
        member = member or self.member()
        member.pending = member.send(statement)
        self.observer.wait_for(QUEUED, [member.pid])
        return member

    def is_queued(self, member):
        """Looks until the member is asleep somewhere, since it wakes now and then in a queue."""
        asleep = """SELECT wait_event_type AS kind FROM pg_stat_get_activity(%s)
                    WHERE wait_event_type IN ('Extension', 'Lock', 'Client')"""
        return self.observer.wait_for(asleep, [member.pid]).kind == "Extension"

    def finish(self, *members):
        for member in members:
            member.pending.result()

    def value(self):
        return self.observer.value("SELECT v FROM t WHERE k = 1")
