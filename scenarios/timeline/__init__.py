"""The one account of what happened in a call. Checks read nothing else.

Recording + trace + control calls ─listen→ Timeline ─checks→ verdicts
"""
