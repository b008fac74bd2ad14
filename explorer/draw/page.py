"""Every stage in one HTML page that needs no kernel and no network."""

from __future__ import annotations

from collections.abc import Mapping

from explorer.draw.html import escape

STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1B1F23; background: white;
       max-width: 72rem; margin: 0 auto; padding: 0 1rem 4rem; }
nav { position: sticky; top: 0; background: white; padding: .6rem 0;
      border-bottom: 1px solid #C9CED4; }
nav a { margin-right: 1.2rem; color: #0072B2; }
section { scroll-margin-top: 3rem; }
pre, code { font-size: 14px; }
"""


def page(title: str, sections: Mapping[str, str]) -> str:
    """`sections` maps each heading to its HTML."""
    links = "".join(f'<a href="#s{n}">{escape(name)}</a>' for n, name in enumerate(sections))
    body = "".join(
        f'<section id="s{n}"><h2>{escape(name)}</h2>{content}</section>'
        for n, (name, content) in enumerate(sections.items())
    )
    plain_title = title.replace("&", "&amp;").replace("<", "&lt;")
    return (
        f'<!doctype html>\n<html lang="en"><head><meta charset="utf-8"><title>{plain_title}</title>'
        f'<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<style>{STYLE}</style>"
        f"</head><body><h1>{escape(title)}</h1><nav>{links}</nav>{body}</body></html>\n"
    )
