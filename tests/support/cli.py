import json

from click.testing import CliRunner

from nbfeed.cli import main


def run(*arguments, exits=0):
    done = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == exits, done.output
    return done


def as_json(*arguments, exits=0):
    return json.loads(run(*arguments, "--json", exits=exits).stdout, parse_constant=_refuse)


def codes_of(*arguments, exits=0):
    return [found["code"] for found in as_json(*arguments, exits=exits)["findings"]]


def _refuse(constant):
    raise AssertionError(f"{constant} is not JSON")
