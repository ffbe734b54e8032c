"""Learners turn rewards into plans. They know items as columns 0 to K − 1, never by id."""
