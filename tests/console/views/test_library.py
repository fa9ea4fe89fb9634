from septum.engine.memory.library.books import Books
from septum.engine.memory.library.shelves import Shelves
from tests.support.accounts import make_user
from tests.support.console import console
from tests.support.library import NOVEL, write_novel, write_skill
from tests.support.memory import read_files


async def test_a_book_is_added_searched_read_and_removed(engine, admin, tmp_path):
    novel = write_novel(tmp_path, NOVEL.replace("struck", "struck [/x]\x1b[2J"))
    async with console(engine, session=admin, view="library") as operator:
        await operator.sees("The library is empty")
        await operator.type(f"a{novel}")
        await operator.press("tab", "tab", "enter")
        await operator.sees("Added The Lighthouse: 3 chapters", "CHAPTER III. Relief")
        await operator.type("/petre")
        await operator.sees("#ch-2-p1", "…A petrel", r"A petrel struck [/x]\x1b[2J")
        await operator.press("enter", "enter", "tab", "enter")
        await operator.sees("#ch-1-p1", "CHAPTER I. Arrival")
        await operator.press("D", "tab", "enter")
        await operator.sees("Removed The Lighthouse", "No books yet")


async def test_a_skill_is_added_read_and_exported(engine, admin, tmp_path):
    source = write_skill(tmp_path / "in")
    async with console(engine, session=admin, view="library", size=(140, 40)) as operator:
        await operator.type(f"s{source}")
        await operator.click("  Add  ")
        await operator.sees("deploy: added", "Ship a release", "executable")
        await operator.click("the script")
        await operator.sees("echo shipped")
        await operator.type(f"x{tmp_path / 'out'}")
        await operator.press("enter")
        await operator.sees("Exported to")
    assert read_files(tmp_path / "out") == read_files(tmp_path / "in")


async def test_a_reader_sees_a_shelf_only_while_it_is_open_to_them(engine, admin, tmp_path):
    bob, books = await make_user(engine.store, admin, "bob"), Books(await Shelves.open(engine.store, admin))
    await books.shelves.create("legal", ["bob"])
    await books.add(write_novel(tmp_path), shelf="legal")
    async with console(engine, session=bob, view="library") as operator:
        await operator.press("a")
        await operator.sees("The Lighthouse", "Only an admin")
        await books.shelves.set_readers("legal", [])
        await operator.no_longer_sees("Lighthouse")
