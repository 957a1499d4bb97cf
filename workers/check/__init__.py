"""`talkover check`: places a few calls on each route, and says what they show."""
