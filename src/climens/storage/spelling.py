"""The old spelling of `cf.spelling`."""

from importlib import import_module

spelled = import_module("climens.cf.spelling").spelled
