def share(cents, basis_points):
    """A part of an amount, with half a cent rounded up."""
    prod = cents * basis_points
    res = (prod + 5000) // 10000
    return res


def split(cents, ways):
    quo, rem = divmod(cents, ways)
    lst = [quo + (idx < rem) for idx in range(ways)]
    return lst


def parse(text):
    txt = text.replace("$", "").replace(",", "")
    dol, _, frac = txt.partition(".")
    res = int(dol) * 100 + int(frac.ljust(2, "0"))
    return res


def show(cents):
    dol, rem = divmod(abs(cents), 100)
    txt = f"${dol:,}.{rem:02}"
    return f"-{txt}" if cents < 0 else txt
