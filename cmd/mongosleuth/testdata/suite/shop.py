"""A small test suite for run_integration_test.go. $N_PLUS_ONE plants a regression."""

import os
import unittest
from typing import Any

from pymongo import MongoClient

Document = dict[str, Any]

client: MongoClient[Document] = MongoClient(os.environ["MONGODB_URI"], appname="shop")
db = client.get_default_database()


def buyers(day: int) -> list[Document]:
    ids = [order["user"] for order in db.orders.find({"day": day})]
    if os.environ.get("N_PLUS_ONE"):
        return [db.users.find_one({"_id": user}) or {} for user in ids]
    return list(db.users.find({"_id": {"$in": ids}}))


def setUpModule() -> None:
    db.users.create_index("email", unique=True)
    db.orders.create_index("day")
    db.users.insert_many({"_id": i, "email": f"u{i}@shop.test"} for i in range(200))
    db.orders.insert_many({"user": i, "day": i % 10, "total": 5} for i in range(200))


def tearDownModule() -> None:
    client.drop_database(db)
    client.close()


class Shop(unittest.TestCase):
    def test_buyers(self) -> None:
        for day in range(10):
            self.assertEqual(len(buyers(day)), 20)

    def test_login(self) -> None:
        for i in range(20):
            self.assertIsNotNone(db.users.find_one({"email": f"u{i}@shop.test"}))

    def test_revenue(self) -> None:
        total = {"$group": {"_id": None, "sum": {"$sum": "$total"}}}
        rows = db.orders.aggregate([{"$match": {"day": 3}}, total])
        self.assertEqual(next(rows)["sum"], 100)

    def test_visit(self) -> None:
        with client.start_session() as session, session.start_transaction():
            db.users.update_one({"_id": 1}, {"$inc": {"visits": 1}}, session=session)
        self.assertEqual(db.users.count_documents({"_id": 1, "visits": 1}), 1)


if __name__ == "__main__":
    unittest.main()
