"""Boards, calibrating a scope from them, and the part of its picture that can be trusted."""
