/* V7: stamps; a /* nested */ comment's semicolon; */
set lock_timeout = '2s';

create function stamp() returns trigger language plpgsql as $body$
begin
    new.seen := now();  -- not the end;
    return new;
end;
$body$;

create function sign_of(n int) returns text language sql
begin atomic
    select case when n < 0 then 'minus;' else E'it\'s; plus' end;
end;

create rule keep as on delete to entry do instead (select 1; select 2);
create trigger stamp before update on acct for each row execute function stamp()
