"""PostgreSQL types, each with ordinary values and those at and past BigQuery's limits."""

from harness.postgres import Database, Session

PREREQUISITES = """
    create extension hstore; create extension citext; create extension isn;
    create type mood as enum ('sad', 'so so', 'glad');
    create type pair as (n int, s text);
    create domain price as numeric(10,2);
    create domain prices as price[]"""

MOMENTS = ["2024-02-29 23:59:59.999999", "0001-01-01 00:00:00", "9999-12-31 23:59:59.999999",
           "1969-12-31 23:59:59.5", "infinity", "-infinity", "0044-03-15 12:00 BC", "20251-01-01"]
DOCUMENTS = ['{"a": [1, 2.5, null, true], "é": {"b": "\\n\\"\\u2603"}}', "null", '"text"', "[]",
             "18446744073709551615", "[18446744073709551617, 0.12345678901234567891, 1e400]",
             "-9223372036854775808", '{"k": 1, "k": 2}']

VALUES: dict[str, list[str]] = {
    "boolean": ["t", "f"],
    "smallint": ["0", "-32768", "32767"],
    "integer": ["0", "-2147483648", "2147483647"],
    "bigint": ["0", "-9223372036854775808", "9223372036854775807"],
    "oid": ["0", "4294967295"],
    "real": ["0.1", "3.4028235e38", "1e-45", "NaN", "-Infinity"],
    "double precision": ["0", "-0", "0.30000000000000004", "1.7976931348623157e308", "5e-324",
                         "NaN", "Infinity"],
    "numeric(8,2)": ["0", "-999999.99", "0.01", "NaN"],
    "numeric(38,9)": ["9" * 29 + "." + "9" * 9, "-0.000000001"],
    "numeric(30,0)": ["9" * 30, "-1"],
    "numeric(76,38)": ["9" * 38 + "." + "9" * 38, "-1e-38"],
    "numeric(90,45)": ["1e-45", "1e44", "NaN"],
    "numeric": ["0", "7", "-1.50", "1e38", "6e38", "1e50", "1e-38", "1e-45", "1." + "0" * 50, "NaN",
                "Infinity"],
    "money": ["0", "-1234.56", "92233720368547758.07"],
    "text": ["", "plain", "NULL", "\\N", "tab\tline\nreturn\r\\ 'q' \"q\" {a,b}", "é 日本 🙂",
             "\x01\x7f"],
    "varchar(5)": ["", "abcde"],
    "char(5)": ["", "ab"],
    "name": ["a name"],
    '"char"': ["x"],
    "citext": ["MiXed"],
    "bytea": ["\\x", "\\x00ff5c0a"],
    "date": ["2024-02-29", "0001-01-01", "9999-12-31", "1969-12-31", "infinity", "-infinity",
             "0001-12-31 BC", "10000-01-01"],
    "time": ["00:00", "23:59:59.999999", "12:00:00.05", "24:00"],
    "timetz": ["12:00+05:30"],
    "timestamp": MOMENTS,
    "timestamptz": [*MOMENTS, "2024-06-01 12:00+05:45", "0001-01-01 00:30+01"],
    "interval": ["0", "1 year 2 mons 3 days 04:05:06.789", "-1 mon +2 days -00:00:00.000001",
                 "100 hours", "10000 years", "10001 years", "3660001 days"],
    "json": DOCUMENTS,
    "jsonb": DOCUMENTS,
    "hstore": ["", 'a=>1, "b\\"c"=>NULL, "é"=>"NULL"'],
    "uuid": ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"],
    "inet": ["192.0.2.1", "2001:db8::/32"],
    "macaddr": ["08:00:2b:01:02:03"],
    "varbit": ["", "101"],
    "point": ["(0.1,-2)"],
    "int4range": ["[1,5)", "empty"],
    "tstzrange": ["[2024-01-01 12:00+02,)"],
    "int4multirange": ["{[1,2),[5,7)}"],
    "tsvector": ["a:1 fat:2"],
    "pg_lsn": ["16/B374D848"],
    "isbn13": ["978-0-393-04002-9"],
    "mood": ["sad", "so so"],
    "pair": ['(1,"a b")', "(,)"],
    "price": ["1.5", "NaN"],
    "prices": ["{1.5,2}"],
    "integer[]": ["{}", "{1,-2}", "{1,NULL}", "{{1},{2}}", "[0:0]={9}"],
    "text[]": ['{"",a,"NULL","b,c","\\"\\\\"," {x} "}', "{NULL}"],
    "boolean[]": ["{t,f}"],
    "double precision[]": ["{NaN,-Infinity,0.1}"],
    "numeric[]": ["{1.5,-2}", "{1,1e50}"],
    "bytea[]": ['{"\\\\x00","\\\\x"}'],
    "date[]": ["{2024-01-01}", "{2024-01-01,infinity}", '{"0044-03-15 BC"}'],
    "timestamptz[]": ['{"2024-01-01 12:00+02"}'],
    "interval[]": ['{"1 day","-01:00"}'],
    "jsonb[]": ['{"{\\"a\\": 1}","[]"}'],
    "box[]": ["{(1,1),(0,0);(3,3),(2,2)}"],
    "mood[]": ['{sad,"so so"}'],
    "pair[]": ['{"(1,x)"}'],
    "isbn13[]": ["{978-0-393-04002-9}"],
}


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def create_every_type(database: Database) -> None:
    """The table t, with an id and then the columns c0, c1 and so on."""
    columns = ", ".join(f"c{n} {kind}" for n, kind in enumerate(VALUES))
    database.sql(f"{PREREQUISITES}; create table t(id serial primary key, {columns})")


def insert_every_value(session: Session) -> None:
    for row in range(max(map(len, VALUES.values())) + 1):
        cells = [literal(texts[row]) if row < len(texts) else "null" for texts in VALUES.values()]
        session.sql(f"insert into t values (default, {', '.join(cells)})")
