"""An airline in memory. Each episode gets a fresh one, with the bookings in its case's `initial_state`."""

import copy
import inspect
import re
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]

COLUMNS = ("flight_id", "origin", "destination", "date", "departs", "price", "stops", "seats_left", "status")
TIMETABLE = (
    ("UP101", "SFO", "JFK", "2026-11-03", "08:00", 320, 0, 9, "on time"),
    ("UP102", "SFO", "JFK", "2026-11-03", "13:30", 245, 1, 9, "on time"),
    ("UP103", "SFO", "JFK", "2026-11-04", "09:15", 290, 0, 9, "on time"),
    ("UP104", "SFO", "JFK", "2026-11-03", "22:10", 410, 0, 0, "on time"),
    ("UP201", "JFK", "SFO", "2026-11-10", "07:45", 310, 0, 9, "on time"),
    ("UP202", "JFK", "SFO", "2026-11-11", "17:20", 275, 1, 9, "on time"),
    ("UP301", "BOS", "ORD", "2026-11-05", "06:30", 140, 0, 9, "delayed by 45 minutes"),
    ("UP302", "BOS", "ORD", "2026-11-05", "18:05", 185, 0, 9, "on time"),
    ("UP401", "SEA", "DEN", "2026-11-06", "11:00", 160, 0, 4, "on time"),
    ("UP501", "LAX", "AUS", "2026-11-07", "10:20", 210, 0, 9, "cancelled"),
    ("UP502", "LAX", "AUS", "2026-11-07", "15:40", 230, 0, 9, "on time"),
)


class Refused(Exception):
    """The airline says no. The model gets the message as an error result."""


class Airline:
    def __init__(self, initial_state: Json) -> None:
        self.flights: dict[str, Json] = {row[0]: dict(zip(COLUMNS, row, strict=True)) for row in TIMETABLE}
        self.bookings: list[Json] = copy.deepcopy(initial_state.get("bookings", []))

    def state(self) -> Json:
        return {"bookings": copy.deepcopy(self.bookings)}

    def execute(self, name: str, arguments: Json) -> Json:
        if name not in TOOLS:
            return {"error": f"there is no tool named {name}"}
        given = {key: value for key, value in arguments.items() if value}  # 0, "" and false mean "not given".
        try:
            check_arguments(name, given)
            return copy.deepcopy(TOOLS[name](self, **given))
        except Refused as refusal:
            return {"error": str(refusal)}

    def search_flights(
        self, origin: str, destination: str, date: str, max_price: int = 0, nonstop_only: bool = False
    ) -> Json:
        if not re.fullmatch(r"\d{4}-\d\d-\d\d", date):
            raise Refused("date must be written as YYYY-MM-DD")
        found = [
            flight
            for flight in self.flights.values()
            if (flight["origin"], flight["destination"], flight["date"]) == (origin.upper(), destination.upper(), date)
            and flight["seats_left"]
            and flight["status"] != "cancelled"
            and not (max_price and flight["price"] > max_price)
            and not (nonstop_only and flight["stops"])
        ]
        return {"flights": sorted(found, key=lambda flight: flight["price"])}

    def get_flight(self, flight_id: str) -> Json:
        if flight_id.upper() not in self.flights:
            raise Refused(f"flight {flight_id} was not found")
        return self.flights[flight_id.upper()]

    def book_flight(self, flight_id: str, passenger: str, bags: int = 0) -> Json:
        flight = self.get_flight(flight_id)
        if flight["status"] == "cancelled":
            raise Refused(f"flight {flight_id} is cancelled")
        if not flight["seats_left"]:
            raise Refused(f"flight {flight_id} is sold out")
        if not 0 <= bags <= 3:
            raise Refused("a passenger may check at most 3 bags")
        flight["seats_left"] -= 1
        number = 1 + max((int(booking["booking_id"].removeprefix("UPS-")) for booking in self.bookings), default=1000)
        booking = {"booking_id": f"UPS-{number}", "flight_id": flight["flight_id"], "passenger": passenger}
        self.bookings.append(booking | {"bags": bags, "status": "confirmed"})
        return self.bookings[-1] | {"price": flight["price"]}

    def get_booking(self, booking_id: str) -> Json:
        for booking in self.bookings:
            if booking["booking_id"] == booking_id.upper():
                return booking
        raise Refused(f"booking {booking_id} was not found")

    def list_bookings(self, passenger: str) -> Json:
        return {"bookings": [one for one in self.bookings if one["passenger"].casefold() == passenger.casefold()]}

    def cancel_booking(self, booking_id: str, reason: str = "") -> Json:
        booking = self.confirmed(booking_id)
        flight = self.get_flight(booking["flight_id"])
        booking |= {"status": "cancelled"} | ({"reason": reason} if reason else {})
        flight["seats_left"] += 1
        return booking | {"refund": flight["price"]}

    def change_flight(self, booking_id: str, new_flight_id: str) -> Json:
        old = self.confirmed(booking_id)
        new = self.book_flight(new_flight_id, old["passenger"], old.get("bags", 0))
        old["status"] = "changed"
        self.get_flight(old["flight_id"])["seats_left"] += 1
        return new

    def select_seat(self, booking_id: str, seat: str) -> Json:
        booking, seat = self.confirmed(booking_id), seat.upper()
        if not re.fullmatch(r"([1-9]|[12]\d|30)[A-F]", seat):
            raise Refused(f"seat {seat} does not exist; seats run from 1A to 30F")
        others = [one for one in self.bookings if one is not booking and one["status"] == "confirmed"]
        if any((one["flight_id"], one.get("seat")) == (booking["flight_id"], seat) for one in others):
            raise Refused(f"seat {seat} is taken")
        booking["seat"] = seat
        return booking

    def confirmed(self, booking_id: str) -> Json:
        booking = self.get_booking(booking_id)
        if booking["status"] != "confirmed":
            raise Refused(f"booking {booking_id} is already {booking['status']}")
        return booking


TOOLS: dict[str, Callable[..., Json]] = {
    "search_flights": Airline.search_flights,
    "get_flight": Airline.get_flight,
    "book_flight": Airline.book_flight,
    "get_booking": Airline.get_booking,
    "list_bookings": Airline.list_bookings,
    "cancel_booking": Airline.cancel_booking,
    "change_flight": Airline.change_flight,
    "select_seat": Airline.select_seat,
}
SIGNATURES = {name: inspect.signature(tool) for name, tool in TOOLS.items()}


def check_arguments(name: str, arguments: Json) -> None:
    try:
        SIGNATURES[name].bind(None, **arguments)
    except TypeError as error:
        raise Refused(str(error)) from None
    for key, value in arguments.items():
        if type(value) is not (wanted := SIGNATURES[name].parameters[key].annotation):
            raise Refused(f"{key} must be of type {wanted.__name__}")


def create_backend(initial_state: Json) -> Airline:
    return Airline(initial_state)
