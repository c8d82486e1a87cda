<?xml version="1.0" encoding="utf-8"?>
{# Jenkins xUnit's schema allows no `skipped` on <testsuites>, and three decimals in a time. #}
<testsuites tests="{{ tests }}" failures="{{ failures }}" errors="{{ errors }}" time="{{ '%.3f' % seconds }}">
<testsuite name="{{ run.subject }}" tests="{{ tests }}" failures="{{ failures }}" errors="{{ errors }}" skipped="{{ skipped }}" time="{{ '%.3f' % seconds }}">
{% for record in run.records() %}
<testcase classname="{{ record.operator }}.{{ record.type }}" name="{{ record.test }}" time="{{ '%.3f' % record.seconds }}">
{% if record.outcome.is_failure %}
{% set tag = "error" if record.outcome in error_outcomes else "failure" %}
<{{ tag }} type="{{ record.outcome }}" message="{{ record.message }}">{{ (record.details() + [run.reproduction(record)]) | join("\n") }}</{{ tag }}>
{% if record.output %}
<system-out>{{ record.output }}</system-out>
{% endif %}
{% elif record.outcome == "skipped" %}
<skipped message="{{ record.message }}"/>
{% endif %}
</testcase>
{% endfor %}
</testsuite>
</testsuites>
